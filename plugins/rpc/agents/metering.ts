import { field as f, indexBy, type MeteringLabel, type MeteringLabelRule, opt, same } from "nucleon/internal";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import type { Lane } from "../sync/lanes.ts";
import { identity, label, listOf, or, readable } from "../wire/resources.ts";
import {
  type Achievement,
  type Afterwards,
  type Agent,
  type AgentState,
  Server,
  type Surroundings,
  Topic,
} from "./agent.ts";
import type { CloudBuilder } from "./cloud-builder.ts";
import type { MeterReports } from "./meter-reports.ts";
import { agentOpt } from "./options.ts";

/** No message tells of a new router, nor tells a distributed router's copies of a new label. */
const ASK_AGAIN_MS = 60_000;

const NOTIFICATIONS = [
  "add_metering_label",
  "remove_metering_label",
  "add_metering_label_rule",
  "remove_metering_label_rule",
  "update_metering_label_rules",
  "routers_updated",
  "router_deleted",
];

const rule = z.object({
  id: f.id,
  metering_label_id: f.id,
  direction: f.oneOf("ingress", "egress"),
  source_ip_prefix: f.orNull(f.prefix),
  destination_ip_prefix: f.orNull(f.prefix),
  remote_ip_prefix: f.orNull(f.prefix),
  excluded: or(f.boolean, false),
});

const meteredRouter = z.object({
  ...identity,
  distributed: or(f.boolean, false),
  gw_port_id: f.orNull(f.id),
  _metering_labels: listOf(z.object({ id: f.id, name: label, shared: or(f.boolean, false), rules: readable(rule) })),
});

type MeteredRouter = z.output<typeof meteredRouter>;

/** Keeps the labels of this node's routers, and sends what they count. */
export class MeteringAgent implements Agent {
  readonly endpoints: Endpoint[];
  private routers = new Map<string, MeteredRouter>();
  /** The routers that the last pass found on this node. */
  private present: string[] | undefined;
  private readonly journal: Journal;
  private readonly lane: Lane;
  private readonly reportLane: Lane;
  private readonly timers: Timer[] = [];

  constructor(
    private readonly around: Surroundings,
    reports: MeterReports,
  ) {
    this.journal = new Journal(around.changed);
    this.lane = around.lanes.open("fetch metering labels", () => this.sync());
    this.reportLane = around.lanes.open("send l3.meter", () =>
      reports.send((id) => this.routers.get(id)?.project_id ?? ""),
    );
    // Each message tells only a part, and the whole is one small answer.
    const methods = Object.fromEntries(NOTIFICATIONS.map((name) => [name, () => this.lane.add(["all"])]));
    this.endpoints = [{ topic: "metering_agent", host: around.host, methods }];
  }

  state(): AgentState {
    return {
      agent_type: "Metering agent",
      binary: "neutron-metering-agent",
      topic: "metering_agent",
      configurations: { metering_driver: "iptables", report_interval: this.around.config.get(agentOpt.meterInterval) },
    };
  }

  /** The server counts a distributed router as only its SNAT host's, though floating IPs leave from every copy. */
  private get hasCopies(): boolean {
    const { agents, config } = this.around;
    return agents.includes("l3") && (config.get(opt.agentMode) ?? "legacy") !== "legacy";
  }

  sync(): Promise<void> {
    const server = new Server(this.around);
    const args = this.hasCopies ? {} : { host: this.around.host };
    return this.journal.fetch(
      async () => {
        const bodies = await server.call(Topic.METERING, "1.0", "get_sync_data_metering", args, listOf(z.unknown()));
        return server.read("the labels of router", bodies, meteredRouter);
      },
      ({ items, unreadable }) => {
        const kept = unreadable.flatMap((id) => this.routers.get(id) ?? []);
        this.routers = indexBy([...items, ...kept], ({ id }) => id);
      },
    );
  }

  describe(cloud: CloudBuilder): Afterwards {
    for (const router of this.routers.values()) {
      const { id, name, project_id, distributed, gw_port_id, _metering_labels: labels } = router;
      if (this.around.agents.includes("l3") && !cloud.routes(id)) continue;
      cloud.metered[id] = { name, distributed, gw_port_id, labels: labels.map((one) => one.id).sort() };
      for (const { rules, ...fields } of labels) {
        const label: MeteringLabel = {
          ...fields,
          project_id: fields.shared ? undefined : project_id,
          source: "server",
        };
        if (!rules.isWhole) cloud.remark(`metering_label ${label.id}: a rule cannot be read, and is left out`);
        cloud.add("metering_labels", [label]);
        cloud.add(
          "metering_label_rules",
          rules.items.map((one): MeteringLabelRule => ({ ...one, name: "", source: "server" })),
        );
      }
    }
    return (outcome) => this.follow(outcome);
  }

  private follow({ node }: Achievement): void {
    const present = this.around.agents.includes("l3")
      ? node.cloud.routers.map(({ id }) => id)
      : [...node.facts.namespaces.keys()].filter((name) => name.startsWith("qrouter-")).sort();
    if (this.present && !same(present, this.present)) this.lane.add(["all"]);
    this.present = present;
  }

  start(): void {
    const { agents, config } = this.around;
    const every = (ms: number, lane: Lane): void =>
      void this.timers.push(setInterval(() => this.present && lane.add(["all"]), ms));
    if (this.hasCopies || !agents.includes("l3")) every(ASK_AGAIN_MS, this.lane);
    if (config.get(agentOpt.meterInterval) > 0) every(config.get(agentOpt.meterInterval) * 1000, this.reportLane);
  }

  stop(): void {
    for (const timer of this.timers) clearInterval(timer);
  }
}
