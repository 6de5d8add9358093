import {
  type Cloud,
  type Engine,
  faultKey,
  faultyResources,
  hostNameOf,
  type ModelEdit,
  type Node,
  type ServerKind,
  same,
} from "nucleon/internal";
import { dhcpOptions } from "../../dhcp/index.ts";
import { foreignRouters } from "../../dvr/index.ts";
import { type MeteredRouter, meteredRouters } from "../../metering/index.ts";
import { Patience } from "../messaging/patience.ts";
import type { MessagingLog } from "../messaging/rabbit.ts";
import type { Transport } from "../messaging/transport.ts";
import { type Lane, Lanes } from "../sync/lanes.ts";
import type { Afterwards, Agent, AgentName, Surroundings } from "./agent.ts";
import { CloudBuilder } from "./cloud-builder.ts";
import { DhcpAgent } from "./dhcp.ts";
import { Directory } from "./directory.ts";
import { type HaRouter, haRouters } from "./ha-routers.ts";
import { L3Agent } from "./l3.ts";
import { MetadataAgent } from "./metadata.ts";
import { MeterReports } from "./meter-reports.ts";
import { MeteringAgent } from "./metering.ts";
import { agentOpt } from "./options.ts";
import { OvsAgent, type SwitchTraits } from "./ovs.ts";
import { takeRecords, takeRemarks } from "./remarks.ts";
import { Reports } from "./reports.ts";

export interface TeamSetup {
  names: readonly AgentName[];
  engine: Engine;
  transport: Transport;
  notifications?: Transport;
  log: MessagingLog;
  checking: boolean;
  /** The node as it is found, with the facts of its switch. */
  node: Node;
  traits: SwitchTraits;
}

/** All that the agents know at one moment. */
export interface Snapshot {
  content: {
    server: ServerKind;
    cloud: Cloud;
    remarks: string[];
    metered: Record<string, MeteredRouter>;
    foreign: string[];
    ha: Record<string, HaRouter>;
    faulty: Record<string, { reason: string }>;
    forwarding: string[];
  };
  equals(other: Snapshot): boolean;
  edit(edit: ModelEdit): void;
  /** For when the host has been made to match. It may run more than once. */
  afterwards: Afterwards;
}

/** A node's agents, as one source of edits to the model. */
export class Team {
  /** Asks for a pass. */
  onChange: () => void = () => {};
  /** Hears after each report whether the server took it, and if not, why. */
  onContact: (problem?: string) => void = () => {};
  private readonly agents = new Map<AgentName, Agent>();
  private readonly around: Surroundings;
  private readonly directory: Directory;
  private readonly reports: Reports;
  private readonly syncs: Lane;
  private readonly unsynced: Set<string>;
  private readonly synced = Promise.withResolvers<void>();
  private readonly timers: ReturnType<typeof setInterval>[] = [];

  constructor({ names, engine, transport, notifications = transport, log, checking, node, traits }: TeamSetup) {
    const { config } = node;
    const lanes = new Lanes((message) => log.warn(message));
    const around: Surroundings = {
      host: hostNameOf(config),
      config,
      agents: names,
      transport,
      notifications,
      log,
      lanes,
      patience: new Patience(transport, config),
      checking,
      changed: () => this.onChange(),
      resync: (name) => this.syncs.add([name]),
    };
    const directory = new Directory(around);
    const make: Record<AgentName, () => Agent> = {
      ovs: () => new OvsAgent(around, directory, node, traits),
      dhcp: () => new DhcpAgent(around, directory, config.get(dhcpOptions.leaseDuration)),
      l3: () => new L3Agent(around, directory, node),
      metering: () => new MeteringAgent(around, new MeterReports(around, engine, Boolean(node.model.serverDriven))),
      metadata: () => new MetadataAgent(around, node),
    };
    for (const name of names) this.agents.set(name, make[name]());
    this.around = around;
    this.directory = directory;
    this.reports = new Reports(around, this.agents, (problem) => this.onContact(problem));
    this.unsynced = new Set(names);
    this.syncs = lanes.open("sync with the server", ([name]) => this.sync(name as AgentName), {
      batch: 1,
      parallel: names.length,
    });
  }

  private async sync(name: AgentName): Promise<void> {
    const { checking, agents, log } = this.around;
    if (!checking) await this.reports.introduce(name);
    await Promise.all([this.agents.get(name)?.sync(), name === agents[0] && this.directory.sync()]);
    log.info(`the ${name} agent is in sync with the server`);
    this.unsynced.delete(name);
    if (this.unsynced.size === 0) this.synced.resolve();
  }

  /** Listens on the agents' topics. Done before the first sync, it leaves no moment in which a change is missed. */
  async subscribe(): Promise<void> {
    const { transport } = this.around;
    for (const { endpoints } of [this.directory, ...this.agents.values()])
      for (const endpoint of endpoints) await transport.serve(endpoint);
    transport.onRecovery(() => this.resync());
  }

  /** Syncs, and from then on reports and syncs at intervals. Resolves once every agent knows all that it must. */
  start(): Promise<void> {
    const { config } = this.around;
    this.every(config.get(agentOpt.reportInterval), () => this.reports.beat());
    // Nodes that started together must not go on asking together.
    this.every(config.get(agentOpt.fullSyncInterval) * (1 - Math.random() / 5), () => this.resync());
    for (const agent of this.agents.values()) agent.start?.();
    this.resync();
    return this.synced.promise;
  }

  private every(seconds: number, work: () => void): void {
    if (seconds > 0) this.timers.push(setInterval(work, seconds * 1000));
  }

  /** For a run that ends. Any failure is thrown. */
  async syncOnce(): Promise<void> {
    this.resync();
    await this.drain();
  }

  drain(): Promise<void> {
    return this.around.lanes.drain();
  }

  resync(): void {
    this.syncs.add(this.around.agents);
  }

  /** The stored model supplies what must be left as it stands. */
  snapshot({ model }: Pick<Node, "model">): Snapshot {
    const builder = new CloudBuilder(this.around, this.directory, model);
    const followUps = [...this.agents.values()].map((agent) => agent.describe(builder));
    const content = {
      server: this.directory.serverKind,
      cloud: builder.finish(),
      remarks: [...builder.remarks].sort(),
      metered: builder.metered,
      foreign: builder.foreignRouters,
      faulty: builder.faults.records,
      ha: builder.haRouters,
      forwarding: builder.forwarding,
    };
    this.directory.keep(content.cloud);
    return {
      content,
      equals: (other) => same(content, other.content),
      edit: (edit) => {
        edit.takeFromServer(content.cloud, this.around.agents, content.server);
        takeRemarks(edit, content.remarks);
        takeRecords(edit, meteredRouters, content.metered);
        takeRecords(edit, faultyResources, content.faulty);
        takeRecords(edit, haRouters, content.ha);
        takeRecords(edit, foreignRouters, Object.fromEntries(content.foreign.map((id) => [id, { router: id }])));
      },
      afterwards: (outcome) => {
        // SIGHUP reads the options again, and the next report tells of them.
        this.around.config = outcome.node.config;
        for (const followUp of followUps) followUp?.(outcome);
        // Neutron has no use for them, and little room in an agent's report.
        if (content.server !== "nucleon") return;
        const sent = Object.entries(content.faulty).map(([key, { reason }]) => [key, reason]);
        const aside = outcome.setAside.map(({ collection, id, reason }) => [faultKey(collection, id), reason]);
        this.reports.setFaults(Object.fromEntries([...sent, ...aside]));
      },
    };
  }

  stop(): void {
    this.around.lanes.stopped = true;
    for (const timer of this.timers) clearInterval(timer);
    for (const agent of this.agents.values()) agent.stop?.();
  }
}
