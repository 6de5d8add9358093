import { field as f, indexBy, type MeteringLabel, type MeteringLabelRule, type Outcome, same } from "nucleon";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import type { Lane } from "../sync/lanes.ts";
import { type PulledPort, portObject } from "../wire/objects.ts";
import { identity, label, listOf, or } from "../wire/resources.ts";
import { type Afterwards, type Agent, type AgentState, Server, type Surroundings, Topic } from "./agent.ts";
import type { CloudBuilder } from "./cloud-builder.ts";
import type { Directory } from "./directory.ts";

/** No message tells of a project's first router. Unless this node's own L3 agent sees it come, only asking does. */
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
  _metering_labels: listOf(z.object({ id: f.id, name: label, shared: or(f.boolean, false), rules: listOf(rule) })),
});

type MeteredRouter = z.output<typeof meteredRouter>;

/** Keeps the labels of this node's routers, and sends what they count. */
export class MeteringAgent implements Agent {
  readonly endpoints: Endpoint[];
  private routers: MeteredRouter[] = [];
  /** The gateways of routers that Neutron's own L3 agent carries. */
  private gateways = new Map<string, PulledPort>();
  private routerIds: string[] | undefined;
  private readonly journal: Journal;
  private readonly lane: Lane;
  private readonly timer: Timer | undefined;

  constructor(
    private readonly around: Surroundings,
    private readonly directory: Directory,
  ) {
    this.journal = new Journal(around.changed);
    this.lane = around.lanes.open("fetch metering labels", () => this.sync());
    // Each message tells only a part, and the whole is one small answer.
    const again = (): void => this.lane.add(["all"]);
    const methods = Object.fromEntries(NOTIFICATIONS.map((name) => [name, again]));
    this.endpoints = [{ topic: "metering_agent", host: around.host, methods }];
    if (!around.agents.includes("l3")) this.timer = setInterval(again, ASK_AGAIN_MS).unref();
  }

  state(): AgentState {
    return {
      agent_type: "Metering agent",
      binary: "neutron-metering-agent",
      topic: "metering_agent",
      configurations: { metering_driver: "iptables" },
    };
  }

  sync(): Promise<void> {
    const { host, agents } = this.around;
    const server = new Server(this.around);
    return this.journal.fetch(
      async () => {
        const routers = await server.call(
          Topic.METERING,
          "1.0",
          "get_sync_data_metering",
          { host },
          listOf(meteredRouter),
        );
        const id = agents.includes("l3") ? [] : routers.flatMap(({ gw_port_id }) => gw_port_id ?? []);
        const gateways = id.length > 0 ? (await server.pull("Port", { id }, portObject)).items : [];
        await this.directory.networks.ensure(gateways.map(({ port }) => port.network_id));
        return { routers, gateways };
      },
      ({ routers, gateways }) => {
        this.routers = routers;
        this.gateways = indexBy(gateways, ({ port }) => port.id);
      },
    );
  }

  describe(cloud: CloudBuilder): Afterwards {
    for (const { id, name, project_id, distributed, gw_port_id, _metering_labels: labels } of this.routers) {
      const gateway = this.gateways.get(gw_port_id ?? "");
      if (gateway) cloud.foreignRouter({ id, name, project_id, distributed }, gateway);
      for (const { rules, ...fields } of labels) {
        const label: MeteringLabel = {
          ...fields,
          project_id: fields.shared ? undefined : project_id,
          source: "server",
        };
        cloud.add("metering_labels", [label]);
        cloud.add(
          "metering_label_rules",
          rules.map((one): MeteringLabelRule => ({ ...one, name: "", source: "server" })),
        );
      }
    }
    return (outcome) => this.follow(outcome);
  }

  private follow({ node }: Outcome): void {
    const ids = node.cloud.routers.map(({ id }) => id);
    if (this.routerIds && !same(ids, this.routerIds)) this.lane.add(["all"]);
    this.routerIds = ids;
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
