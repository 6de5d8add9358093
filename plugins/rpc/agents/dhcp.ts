import {
  branch,
  DeviceOwner,
  field as f,
  indexBy,
  isRecord,
  type Port,
  type Subnet,
  same,
  unique,
  WatchedMap,
} from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import { type Endpoint, isRemote } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import { Postponed, type WorkQueue } from "../sync/work-queue.ts";
import { label, listOf, readable } from "../wire/fields.ts";
import { type KnownPort, portSchema, subnetSchema } from "../wire/resources.ts";
import type { Agent, AgentState } from "./agent.ts";
import { type Draft, forEach } from "./cloud/draft.ts";
import { type DhcpPort, fault, portRow, preserve, type Row, warning } from "./cloud/rows.ts";
import type { AgentContext } from "./context.ts";
import { isServedBySegment, ownPorts, type ServedNetwork, wantedPort } from "./dhcp-ports.ts";
import { DhcpReadiness } from "./dhcp-ready.ts";
import { onPayload } from "./handlers.ts";
import { agentOpt } from "./options.ts";
import type { Applied } from "./pass-result.ts";
import { ServerClient } from "./server-client.ts";
import type { SharedState } from "./shared-state.ts";

const REMEMBERED_DELETIONS = 10_000;

const networkFields = z.object({
  id: f.id,
  project_id: label,
  admin_state_up: f.boolean,
  dns_domain: f.dnsName.optional().catch(undefined),
  subnets: readable(subnetSchema),
  non_local_subnets: readable(subnetSchema),
  segments: listOf(z.object({ id: f.id, segmentation_id: z.number().nullable() })),
  ports: z.array(z.unknown()),
});

const networkInfo = z.preprocess(
  (info) => (isRecord(info) && !isServedBySegment(info) ? { ...info, segments: [] } : info),
  networkFields,
);

interface HostedNetwork extends ServedNetwork {
  projectId: string;
  dnsDomain: string | undefined;
  /** Those of a routed network's other segments. */
  relayed: Subnet[];
  warnings: string[];
  ports: ReadonlyMap<string, DhcpPort>;
}

/** A branch of its own, since this row changes with every port, and would take the ports' rows between them along. */
const leaseRows = branch((_: Draft, id: string, ports: DhcpPort[], isReady: boolean): Row[] => [
  { kind: "leases", id, ports, isReady },
]);

/** Caches the networks that the server has scheduled to this node, and keeps a DHCP port on each. */
export class DhcpAgent implements Agent {
  readonly endpoints: Endpoint[];
  private readonly networks = new WatchedMap<HostedNetwork>();
  /** Networks that the queue must fetch, or give up, before it reconciles their DHCP ports. */
  private readonly due = new Map<string, "fetch" | "leave">();
  private readonly unreadable = new Set<string>();
  /** Networks that have no address left for this node's port. */
  private readonly exhausted = new Set<string>();
  private readonly deletedPorts = new Set<string>();
  /**
   * Holds notifications back until the next sync. The broker's backlog may name networks that have since moved, and the
   * server makes a DHCP port for any host that asks.
   */
  private wasDisconnected = true;
  private readonly journal: Journal;
  private readonly queue: WorkQueue;
  private readonly server: ServerClient;
  private readonly readiness: DhcpReadiness;

  constructor(
    private readonly context: AgentContext,
    private readonly shared: SharedState,
    private readonly leaseSeconds: number,
  ) {
    this.server = new ServerClient(context);
    this.journal = new Journal(context.changed);
    this.readiness = new DhcpReadiness(context);
    context.transport.onRecovery(() => {
      this.wasDisconnected = true;
    });
    this.queue = context.queues.open("set up DHCP for a network", ([id]) => this.reconcile(id as string), {
      batch: 1,
      parallel: 4,
    });
    const onNetwork = onPayload({ network: z.object({ id: f.id }) }, ({ network }) => this.plan(network.id, "fetch"));
    const onSubnet = onPayload({ subnet: z.object({ network_id: f.id }) }, ({ subnet }) =>
      this.plan(subnet.network_id, "fetch"),
    );
    const onPort = onPayload({ port: portSchema }, ({ port }) => this.portChanged(port));
    const methods = {
      network_create_end: onNetwork,
      network_update_end: onNetwork,
      network_delete_end: onPayload({ network_id: f.id }, ({ network_id }) => this.plan(network_id, "leave")),
      subnet_create_end: onSubnet,
      subnet_update_end: onSubnet,
      subnet_delete_end: onPayload({ subnet_id: f.id, network_id: f.id.optional() }, ({ subnet_id, network_id }) => {
        const holder = [...this.networks.all.values()].find(({ subnets, relayed }) =>
          [...subnets, ...relayed].some(({ id }) => id === subnet_id),
        );
        for (const id of unique([holder?.id, network_id])) if (id) this.plan(id, "fetch");
      }),
      port_create_end: onPort,
      port_update_end: onPort,
      port_delete_end: onPayload({ port_id: f.id }, ({ port_id }) => this.portDeleted(port_id)),
      agent_updated: () => context.resync("dhcp"),
    };
    this.endpoints = [{ topic: "dhcp_agent", host: context.host, methods }];
  }

  state(): AgentState {
    const served = [...this.networks.all.values()].filter((network) => this.ownPorts(network).length > 0);
    return {
      agent_type: "DHCP agent",
      binary: "neutron-dhcp-agent",
      topic: "dhcp_agent",
      availability_zone: this.context.config.get(agentOpt.availabilityZone),
      configurations: {
        dhcp_driver: "neutron.agent.linux.dhcp.Dnsmasq",
        dhcp_lease_duration: this.leaseSeconds,
        networks: served.length,
        subnets: served.reduce((sum, { subnets }) => sum + subnets.length, 0),
        ports: served.reduce((sum, { ports }) => sum + ports.size, 0),
      },
    };
  }

  private plan(id: string, task: "fetch" | "leave"): void {
    this.due.set(id, task);
    this.queue.add([id]);
  }

  private announce(known: KnownPort): void {
    const { id, network_id } = known.port;
    this.journal.apply(() => {
      const network = this.networks.get(network_id);
      if (!network || this.deletedPorts.has(id) || known.revision < (network.ports.get(id)?.revision ?? 0)) return;
      this.networks.set(network_id, {
        ...network,
        ports: new Map(network.ports).set(id, { ...known, isAnnounced: true }),
      });
    });
  }

  private holderOf(portId: string): HostedNetwork | undefined {
    return this.networks.all.values().find(({ ports }) => ports.has(portId));
  }

  private portChanged(known: KnownPort): void {
    const { device_owner, network_id } = known.port;
    this.announce(known);
    if (device_owner === DeviceOwner.DHCP) this.queue.add([network_id]);
  }

  private portDeleted(id: string): void {
    // Remember the deletion, since the server's workers send out of order and an update may follow.
    this.deletedPorts.add(id);
    if (this.deletedPorts.size > REMEMBERED_DELETIONS)
      this.deletedPorts.delete(this.deletedPorts.values().next().value as string);
    const holder = this.holderOf(id);
    if (holder && this.ownPorts(holder).some(({ port }) => port.id === id)) this.plan(holder.id, "fetch");
    this.journal.apply(() => {
      const network = this.holderOf(id);
      if (network)
        this.networks.set(network.id, { ...network, ports: new Map([...network.ports].filter(([one]) => one !== id)) });
    });
  }

  private ownPorts(network: HostedNetwork): KnownPort[] {
    return ownPorts(this.context.host, network);
  }

  /** Replaces the `asked` networks in the cache with the reply; without `asked`, all of them. */
  private fetch(ask: () => Promise<unknown[]>, asked?: readonly string[]): Promise<void> {
    return this.journal.fetch(
      async () => {
        const { items, unreadable } = this.server.read("network", await ask(), networkInfo);
        const networks = items.map(
          ({
            id,
            project_id,
            admin_state_up,
            dns_domain,
            subnets,
            non_local_subnets: others,
            segments,
            ports,
          }): HostedNetwork => ({
            id,
            projectId: project_id,
            isUp: admin_state_up,
            relayed: others.items.map(({ subnet }) => subnet),
            vlans: segments.length > 0 ? new Map(segments.map((one) => [one.id, one.segmentation_id])) : undefined,
            dnsDomain: dns_domain || undefined,
            subnets: subnets.items.map(({ subnet }) => subnet),
            warnings: [
              ...[...subnets.items, ...others.items].flatMap(({ warnings }) => warnings),
              ...(subnets.isComplete && others.isComplete
                ? []
                : [`network ${id}: a subnet cannot be read, and is left out`]),
            ],
            ports: new Map(this.server.read("port", ports, portSchema).items.map((known) => [known.port.id, known])),
          }),
        );
        await this.shared.prepare(networks.flatMap((network) => this.ownPorts(network).map(({ port }) => port)));
        return { networks, unreadable };
      },
      ({ networks, unreadable }) => {
        this.networks.replace(
          indexBy(networks, ({ id }) => id),
          asked,
        );
        for (const id of asked ?? this.unreadable) this.unreadable.delete(id);
        for (const id of unreadable) this.unreadable.add(id);
      },
    );
  }

  private drop(id: string): void {
    this.networks.delete(id);
    this.unreadable.delete(id);
  }

  async sync(): Promise<void> {
    const args = { host: this.context.host, enable_dhcp_filter: false };
    if (this.wasDisconnected) this.due.clear();
    try {
      await this.fetch(() =>
        this.server.call(Topic.CORE, "1.1", "get_active_networks_info", args, z.array(z.unknown())),
      );
    } finally {
      this.wasDisconnected = false;
      this.queue.add(this.due.keys());
    }
    this.queue.add(this.networks.keys(), "background");
  }

  private async reconcile(id: string): Promise<void> {
    if (this.wasDisconnected) return;
    const task = this.due.get(id);
    this.due.delete(id);
    try {
      if (task === "leave") return await this.leave(id);
      if (task === "fetch") {
        const args = { network_id: id, host: this.context.host, enable_dhcp: null };
        const ask = () => this.server.call(Topic.CORE, "1.0", "get_network_info", args, z.unknown());
        await this.fetch(async () => [(await ask()) ?? []].flat(), [id]);
      }
      const network = this.networks.get(id);
      if (network && !this.context.checking && !this.wasDisconnected) await this.ensurePort(network);
      if (this.exhausted.delete(id)) this.context.changed();
    } catch (error) {
      if (isRemote(error, "NetworkNotFound")) return this.journal.apply(() => this.drop(id));
      if (!this.due.has(id)) this.due.set(id, task ?? "fetch");
      if (!isRemote(error, "IpAddressGenerationFailure")) throw error;
      this.exhausted.add(id);
      this.context.changed();
      throw new Postponed();
    }
  }

  private async leave(id: string): Promise<void> {
    const network = this.networks.get(id);
    const held = network ? this.ownPorts(network) : [];
    this.journal.apply(() => this.drop(id));
    for (const { port } of held) await this.release(port);
  }

  private release({ network_id, device_id }: Port): Promise<void> {
    return this.server.tell(Topic.CORE, "1.0", "release_dhcp_port", { network_id, device_id, host: this.context.host });
  }

  /** Makes this node's port have an address in exactly its segment's subnets with DHCP. A port that another node gave up is used first. */
  private async ensurePort(network: HostedNetwork): Promise<void> {
    const { host } = this.context;
    const { id: network_id, projectId, isUp } = network;
    const { subnetIds: wanted, deviceId, own, reserved } = wantedPort(host, network);
    if (wanted.length === 0) {
      if (!own || !isUp) return;
      await this.release(own);
      return this.portDeleted(own.id);
    }
    if (same(wanted, unique(own?.fixed_ips.map(({ subnet_id }) => subnet_id) ?? []).sort())) return;

    const existing = own ?? reserved;
    const fixed_ips = wanted.map(
      (subnet_id) => existing?.fixed_ips.find((ip) => ip.subnet_id === subnet_id) ?? { subnet_id },
    );
    const port = { network_id, device_id: deviceId, fixed_ips };
    const [method, args] = existing
      ? ["update_dhcp_port", { port_id: existing.id, port: { port } }]
      : [
          "create_dhcp_port",
          { port: { port: { ...port, name: "", admin_state_up: true, project_id: projectId, tenant_id: projectId } } },
        ];
    const known = await this.server.call(Topic.CORE, "1.1", method, { ...args, host }, portSchema.nullable());
    if (!known) throw new Error(`network ${network_id} changed while its port was being made`);
    await this.shared.prepare([known.port]);
    this.announce(known);
  }

  *describe(draft: Draft): Iterable<Row> {
    yield* this.describeNetworks(draft);
    for (const id of this.exhausted)
      if (this.networks.has(id))
        yield* fault("networks", id, "a subnet has no free address for this node's DHCP server");
    for (const id of this.unreadable) yield* preserve("networks", id, "the server's description of it cannot be read");
  }

  private readonly describeNetworks = forEach(
    () => this.networks.keys(),
    (draft, id) => this.rowsOf(draft, this.networks.get(id) as HostedNetwork),
  );

  private *rowsOf(draft: Draft, network: HostedNetwork): Iterable<Row> {
    const { id, subnets, relayed, vlans, ports, dnsDomain } = network;
    const held = this.ownPorts(network);
    const { subnetIds: wanted, own } = wantedPort(this.context.host, network);
    const covers = (subnet: string): boolean => Boolean(own?.fixed_ips.some((ip) => ip.subnet_id === subnet));
    if (wanted.some(covers)) {
      yield { kind: "dhcp", id, subnets: [...subnets, ...relayed], dnsDomain, isBySegment: vlans !== undefined };
      for (const known of ports.values())
        if (known.port.device_owner !== DeviceOwner.FLOATING_IP)
          yield portRow({ from: "dhcp", known, isService: held.includes(known) });
    }
    const isReady = wanted.every(covers);
    yield* leaseRows(draft, id, [...ports.values()], isReady);
    if (!isReady && this.context.checking)
      yield warning(
        `network ${id}: its DHCP port would first be made or changed on the server, so what it needs is not shown`,
      );
    yield* network.warnings.map(warning);
    if (unique(subnets.map(({ segment_id }) => segment_id)).length > 1)
      yield warning(`network ${id}: this node is on several of its segments, and is the DHCP server of only one`);
  }

  applied(pass: Applied): void {
    this.readiness.update(pass);
  }
}
