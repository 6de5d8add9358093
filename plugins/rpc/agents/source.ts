import {
  activeFeatures,
  type ConfigInput,
  DATABASE,
  type Engine,
  type HostAccess,
  type Loop,
  type Node,
  NucleonError,
  type Outcome,
  opt,
  type Work,
  type WorkSource,
} from "nucleon/internal";
import * as z from "zod";
import { firewallDriverOf } from "../../firewall/index.ts";
import type { MessagingLog } from "../messaging/rabbit.ts";
import type { Transport } from "../messaging/transport.ts";
import { type Achievement, type AgentName, achievementOf } from "./agent.ts";
import type { SwitchTraits } from "./ovs.ts";
import { checkTakeOver } from "./take-over.ts";
import { type Snapshot, Team } from "./team.ts";

export interface AgentsSetup {
  engine: Engine;
  config: ConfigInput;
  agents: readonly AgentName[];
  transport: Transport;
  /** For `l3.meter`, if it goes to other brokers. */
  notifications?: Transport;
  /** Let the server's resources replace those that files or commands made. */
  yes?: boolean;
}

/** A set of one is written as its item alone. */
const ovsdbSet = z.union([
  z.tuple([z.literal("set"), z.array(z.string())]).transform(([, items]) => items),
  z.string().transform((one) => [one]),
]);

async function traitsOf(node: Node, host: HostAccess): Promise<SwitchTraits> {
  const [result] = await host.ovs.query([
    { op: "select", table: DATABASE, where: [], columns: ["datapath_types", "iface_types"] },
  ]);
  const list = ovsdbSet.catch([]);
  return {
    datapathType: node.datapathType,
    capabilities: z.object({ datapath_types: list, iface_types: list }).parse(result?.rows?.[0] ?? {}),
    hybridPlug: firewallDriverOf(node.config) === "iptables_hybrid",
  };
}

/** Refuses, before the server hears of this node, whatever would stop the first pass. */
function checkNode(found: Node, { engine, agents, yes }: AgentsSetup): void {
  const { model, config, surroundings } = found;
  if (!model.serverDriven && !yes && model.cloud.networks.length + model.cloud.routers.length > 0)
    throw new NucleonError(
      "needs-confirmation",
      "this node has networks or routers from files or commands, and the server's would replace them",
      "Run again with --yes, or remove them first with `nucleon teardown`.",
    );
  const dropped = ["ovs", "dhcp", "l3"].filter(
    (name) => model.agents?.includes(name) && !agents.includes(name as AgentName),
  );
  if (dropped.length > 0 && !yes)
    throw new NucleonError(
      "needs-confirmation",
      `leaving out ${dropped.join(" and ")} removes what nucleon has set up for it on this node`,
      "To leave that to Neutron's agent, run `nucleon rpc release` first. Otherwise run again with --yes.",
    );
  const driven = { ...model, switching: true, serverDriven: true, agents: [...agents] };
  const node = engine.nodeOf({ model: driven, config }, undefined, surroundings.problems);
  for (const feature of activeFeatures(engine.features, node)) feature.check?.(node);
  if (
    agents.includes("l3") &&
    agents.includes("ovs") &&
    !config.get(opt.distributedRouting) &&
    (config.get(opt.agentMode) ?? "legacy") !== "legacy"
  )
    node.refuseOption(
      opt.agentMode,
      "asks for distributed routers, but enable_distributed_routing is off",
      "Turn it on, or make the mode legacy.",
    );
  surroundings.problems.throwIfAny();
}

/** A server gives every resource again, but not the options that earlier runs stored. */
function checkOptionsKnown({ facts }: Node, { engine: { store }, yes }: AgentsSetup): void {
  if (!yes && store.hasLostModel(store.ledger(), facts.switch))
    throw new NucleonError(
      "needs-confirmation",
      `${store.dir}/model.json is missing, though this node is in use, so options from earlier runs are lost`,
      "Put it back from a backup, or give all of the node's options and agents again, with --yes.",
    );
}

/** Looks at the node, and makes its agents. Nothing is sent yet. */
export async function assembleTeam(setup: AgentsSetup, log: MessagingLog, checking = false): Promise<Team> {
  const { engine, config, agents: names } = setup;
  await engine.inspect({ config }, false, (node) => checkNode(node, setup));
  return engine.inspect({ config }, true, async (node, host) => {
    checkOptionsKnown(node, setup);
    return new Team({ ...setup, names, log, checking, node, traits: await traitsOf(node, host) });
  });
}

/** For when the team has synced, and before the host is touched. */
export const checkFirstPass = (team: Team, { engine, config, yes = false }: AgentsSetup): Promise<void> =>
  engine.inspect({ config }, true, (node) => checkTakeOver(node, team.snapshot(node).content, yes));

/** Messages that follow each other more closely than this share a pass. */
const GATHER_MS = 10;

/** Feeds the daemon's loop with what a server says. Until every agent has synced once, the host is not touched. */
export class AgentSource implements WorkSource {
  private team: Team | undefined;
  private latest: Snapshot | undefined;
  /** The last pass, unless another is due or under way. */
  private outcome: Achievement | undefined;
  private isStale = true;
  private timer: Timer | undefined;

  /** `connect` resolves once the transport carries messages. */
  constructor(
    private readonly loop: Loop,
    private readonly setup: AgentsSetup,
    private readonly connect: () => Promise<void> = async () => {},
  ) {}

  async prepare(signal: AbortSignal): Promise<void> {
    const { log, health } = this.loop;
    const team = await assembleTeam(this.setup, { info: (text) => log.info(text), warn: (text) => log.warn(text) });
    if (signal.aborted) return;
    this.team = team;
    team.onChange = () => this.changed();
    team.onContact = (problem) => (problem ? health.problems.set("server", problem) : health.problems.delete("server"));
    team.onContact("it has not answered yet");
    await team.subscribe();
    await this.connect();
    if (!signal.aborted) await team.start();
    if (!signal.aborted) await checkFirstPass(team, this.setup);
  }

  private changed(): void {
    this.isStale = true;
    this.timer ??= setTimeout(() => this.consider(), GATHER_MS);
  }

  /** Most news is of no concern to this node, and needs no pass. */
  private consider(): void {
    const { team, outcome, latest } = this;
    this.timer = undefined;
    if (!team || !outcome || !latest || !this.isStale) return;
    const snapshot = team.snapshot(outcome.node);
    if (snapshot.equals(latest)) {
      [this.latest, this.isStale] = [snapshot, false];
      snapshot.afterwards(outcome);
    } else {
      this.outcome = undefined;
      this.loop.wake("news from the server");
    }
  }

  next(): Work | undefined {
    const { team } = this;
    this.outcome = undefined;
    if (!team || !this.isStale) return undefined;
    return {
      edit: (edit) => {
        this.isStale = false;
        this.latest = team.snapshot({ model: edit.previous });
        this.latest.edit(edit);
      },
    };
  }

  settled(outcome: Outcome): void {
    this.outcome = achievementOf(outcome);
    this.latest?.afterwards(this.outcome);
    if (this.isStale) this.changed();
  }

  reload(): void {
    this.team?.resync();
  }

  close(): void {
    clearTimeout(this.timer);
    this.team?.stop();
    this.team = undefined;
  }
}
