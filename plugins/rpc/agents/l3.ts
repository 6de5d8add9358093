import { type AgentMode, type FloatingIp, field as f, type Node, opt, same, unique } from "nucleon/internal";
import * as z from "zod";
import { type Endpoint, isRemote, RemoteError } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import { inBatches, ResourceCache } from "../sync/resource-cache.ts";
import { Postponed, type WorkQueue } from "../sync/work-queue.ts";
import { portSchema } from "../wire/resources.ts";
import { type KnownRouter, type RouterPort, routerPortSchema, routerSchema } from "../wire/routers.ts";
import type { Agent, AgentState } from "./agent.ts";
import type { CloudBuilder } from "./cloud/builder.ts";
import type { AgentContext } from "./context.ts";
import { on, onPayload } from "./handlers.ts";
import { agentOpt } from "./options.ts";
import { hasFailed, isSetAside, type OnApplied, type PassResult } from "./pass-result.ts";
import { pushEndpoints, versionsToAsk } from "./pushes.ts";
import { ServerClient, Topic } from "./server-client.ts";
import type { SharedState } from "./shared-state.ts";

const ROUTERS_AT_ONCE = 32;

/** Older servers send whole routers where newer ones send ids. */
const routerIds = z.array(z.union([f.id, z.object({ id: f.id }).transform(({ id }) => id)]));
/** No other message tells of these. None is supported, and their router's warning must not wait for a full sync. */
const EXTENSIONS = ["PortForwarding", "ConntrackHelper", "NDPProxy"] as const;
const arpEntry = { arp_table: z.object({ subnet_id: f.id, ip_address: f.ip, mac_address: f.mac }) };

/** Caches the routers that the server has scheduled to this node. */
export class L3Agent implements Agent {
  readonly endpoints: Endpoint[];
  private readonly routers = new Map<string, KnownRouter>();
  /** Why each of these routers is left as it stands. */
  private readonly preserved = new Map<string, string>();
  /** The MAC of each address, by subnet, for the static ARP entries that a distributed router needs. */
  private readonly neighbours: ResourceCache<ReadonlyMap<string, string>>;
  /** What the server has as the status of each router's floating IPs. */
  private readonly statuses = new Map<string, Record<string, string>>();
  /** Each router's floating IPs when the agent last ran, until the first pass has ended. */
  private readonly previous: Map<string, FloatingIp[]>;
  private externalNetworks: ReadonlySet<string> = new Set();
  private readonly journal: Journal;
  private readonly queue: WorkQueue;
  private readonly statusQueue: WorkQueue;
  private readonly releaseQueue: WorkQueue;
  private readonly gatewayRetries: WorkQueue;
  private readonly server: ServerClient;
  private readonly schema: z.ZodType<KnownRouter, unknown>;
  private readonly mode: AgentMode;

  constructor(
    private readonly context: AgentContext,
    private readonly shared: SharedState,
    node: Node,
  ) {
    const { host, queues, changed } = context;
    this.mode = node.option(opt.agentMode) ?? "legacy";
    this.previous = Map.groupBy(node.model.serverDriven ? node.cloud.floatingips : [], (fip) => fip.router_id ?? "");
    this.server = new ServerClient(context);
    this.schema = routerSchema(host);
    this.journal = new Journal(changed);
    this.neighbours = new ResourceCache(context, "the ports behind a router", (ids) => this.fetchNeighbours(ids));
    this.queue = queues.open("fetch routers", (ids) => this.fetch(ids), { batch: ROUTERS_AT_ONCE, parallel: 2 });
    this.statusQueue = queues.open("report floating IPs", ([id]) => this.reportStatuses(id as string), {
      batch: 1,
      parallel: 2,
    });
    this.releaseQueue = queues.open("give up a floating IP gateway", ([id]) => this.releaseGateway(id as string), {
      batch: 1,
    });
    this.gatewayRetries = queues.open("get a floating IP gateway", ([id]) => this.retryGateway(id as string), {
      batch: 1,
    });
    const methods = {
      routers_updated: on({ routers: routerIds }, ({ routers }) => this.queue.add(routers)),
      router_added_to_agent: on({ payload: routerIds }, ({ payload }) => this.queue.add(payload)),
      router_removed_from_agent: onPayload({ router_id: f.id }, ({ router_id }) => this.queue.add([router_id])),
      router_deleted: on({ router_id: f.id }, ({ router_id }) => this.journal.apply(() => this.drop(router_id))),
      fipnamespace_delete_on_ext_net: on({ ext_net_id: f.id }, ({ ext_net_id }) => this.refreshBehind(ext_net_id)),
      add_arp_entry: onPayload(arpEntry, ({ arp_table: { subnet_id, ip_address, mac_address } }) =>
        this.neighbours.edit(subnet_id, (table) => new Map(table).set(ip_address, mac_address)),
      ),
      del_arp_entry: onPayload(arpEntry, ({ arp_table: { subnet_id, ip_address, mac_address } }) =>
        this.neighbours.edit(
          subnet_id,
          (table) => new Map([...table].filter(([ip, mac]) => ip !== ip_address || mac !== mac_address)),
        ),
      ),
      agent_updated: () => context.resync("l3"),
    };
    const extension = z.object({ router_id: f.orNull(f.id) });
    this.endpoints = [
      { topic: "l3_agent", host, methods },
      ...EXTENSIONS.flatMap((type) =>
        pushEndpoints(context, type, extension, ({ router_id }) => this.refreshExtended(router_id)),
      ),
    ];
  }

  state(): AgentState {
    const { config } = this.context;
    const total = (count: (router: KnownRouter) => number): number =>
      [...this.routers.values()].reduce((sum, one) => sum + count(one), 0);
    return {
      agent_type: "L3 agent",
      binary: "neutron-l3-agent",
      topic: "l3_agent",
      resource_versions: versionsToAsk(...EXTENSIONS),
      availability_zone: config.get(agentOpt.availabilityZone),
      configurations: {
        agent_mode: this.mode,
        handle_internal_only_routers: config.get(agentOpt.internalOnlyRouters),
        external_network_bridge: config.get(opt.externalBridge),
        interface_driver: "openvswitch",
        extensions: [],
        routers: this.routers.size,
        ex_gw_ports: total(({ gateway }) => (gateway ? 1 : 0)),
        interfaces: total(({ interfaces }) => interfaces.length),
        floating_ips: total(({ floatingIps }) => floatingIps.length),
      },
    };
  }

  private drop(id: string): void {
    this.routers.delete(id);
    this.preserved.delete(id);
  }

  /** A deleted resource may not name its router. */
  private refreshExtended(routerId: string | null): void {
    const isMeant = ({ router, warnings }: KnownRouter): boolean =>
      routerId ? router.id === routerId : warnings.length > 0;
    this.queue.add([...this.routers.values()].filter(isMeant).map(({ router }) => router.id));
  }

  private refreshBehind(networkId: string): void {
    this.queue.add(
      [...this.routers].flatMap(([id, { gateway }]) => (gateway?.port.network_id === networkId ? id : [])),
    );
  }

  /** The router's ports that have a device on this node. */
  private localPorts({ router, gateway, interfaces, snatPorts, fipGateway }: KnownRouter): RouterPort[] {
    const central = gateway && router.host === this.context.host ? [gateway, ...snatPorts] : [];
    return [...interfaces, ...central, ...(fipGateway ? [fipGateway] : [])];
  }

  private async fetchNeighbours(subnets: string[]): Promise<Map<string, Map<string, string>>> {
    const tables = new Map<string, Map<string, string>>();
    for (const subnet_id of subnets) {
      const args = { host: this.context.host, subnet_id };
      const bodies = await this.server.call(Topic.L3, "1.2", "get_ports_by_subnet", args, z.array(z.unknown()));
      const entries = this.server.read("port", bodies, portSchema).items.flatMap(({ port }) => [
        ...port.allowed_address_pairs.flatMap(({ ip_address, mac_address = port.mac_address }) => {
          const ip = ip_address.replace(/\/(32|128)$/, "");
          return ip.includes("/") ? [] : [[ip, mac_address] as const];
        }),
        ...port.fixed_ips.flatMap((ip) =>
          ip.subnet_id === subnet_id ? [[ip.ip_address, port.mac_address] as const] : [],
        ),
      ]);
      tables.set(subnet_id, new Map(entries));
    }
    return tables;
  }

  private askFipGateway(network_id: string): Promise<RouterPort | null> {
    const args = { network_id, host: this.context.host };
    return this.server.call(Topic.L3, "1.2", "get_agent_gateway_port", args, routerPortSchema.nullable());
  }

  /** Gets this node's floating IP gateway ports. A full external network fails only the floating IPs that need the port. */
  private async addFipGateways(routers: readonly KnownRouter[]): Promise<void> {
    if (this.context.checking || (this.mode !== "dvr" && this.mode !== "dvr_snat")) return;
    const lacking = routers.filter(({ router, gateway, fipGateway }) => router.distributed && gateway && !fipGateway);
    for (const [networkId, group] of Map.groupBy(lacking, ({ gateway }) => gateway?.port.network_id as string)) {
      try {
        const port = await this.askFipGateway(networkId);
        for (const router of group) router.fipGateway = port ?? undefined;
      } catch (error) {
        if (!(error instanceof RemoteError)) throw error;
        for (const router of group)
          router.fipGatewayFault = `the server gives this node no port on network ${networkId}: ${error.exception}`;
      }
    }
  }

  private async retryGateway(networkId: string): Promise<void> {
    const waits = ({ gateway, fipGatewayFault }: KnownRouter) =>
      fipGatewayFault && gateway?.port.network_id === networkId;
    if (!this.routers.values().some(waits)) return;
    await this.askFipGateway(networkId).catch((error: unknown) => {
      throw error instanceof RemoteError ? new Postponed() : error;
    });
    this.refreshBehind(networkId);
  }

  private async ask(router_ids: string[]): Promise<{ routers: KnownRouter[]; unreadable: string[] }> {
    const args = { host: this.context.host, router_ids };
    const bodies = await this.server.call(Topic.L3, "1.0", "sync_routers", args, z.array(z.unknown()));
    const { items, unreadable } = this.server.read("router", bodies, this.schema);
    const routers = items.filter(isServed);
    await this.addFipGateways(routers);
    await Promise.all([
      this.shared.prepare(routers.flatMap((one) => this.localPorts(one)).map(({ port }) => port)),
      this.shared.networks.ensure(routers.map(({ gateway }) => gateway?.port.network_id ?? null)),
      this.neighbours.ensure(routers.flatMap(distributedSubnets).map(({ id }) => id)),
    ]);
    return { routers: items, unreadable };
  }

  /** Fetches these routers, and drops those that the reply lacks: they are not on this node. */
  private fetch(ids: string[]): Promise<void> {
    return this.journal.fetch(
      () => this.ask(ids),
      ({ routers, unreadable }) => {
        for (const id of ids) this.drop(id);
        for (const known of routers) this.routers.set(known.router.id, known);
        this.gatewayRetries.add(
          routers.flatMap(({ gateway, fipGatewayFault }) => (fipGatewayFault && gateway?.port.network_id) || []),
        );
        for (const id of unreadable) this.preserved.set(id, "the server's description of it cannot be read");
      },
    );
  }

  async sync(): Promise<void> {
    const { host, checking } = this.context;
    this.neighbours.refreshAll();
    const hosted = await this.server
      .call(Topic.L3, "1.9", "get_router_ids", { host }, z.array(f.id))
      .catch((error: unknown) => {
        if (checking && isRemote(error, "AgentNotFoundByTypeHost")) return [];
        throw error;
      });
    const all = unique([...hosted, ...this.routers.keys(), ...this.preserved.keys()]);
    const refused = new Set<string>();
    for (const ids of inBatches(all, ROUTERS_AT_ONCE)) await this.fetchBisecting(ids, refused);
    for (const id of refused) if (!this.routers.has(id)) this.preserved.set(id, "the server fails to describe it");
    this.context.changed();
    if (!checking) this.queue.add(refused, "background");
  }

  /** Halves a batch that the server fails on, so that one bad router does not block the others. */
  private async fetchBisecting(ids: string[], refused: Set<string>): Promise<void> {
    try {
      await this.fetch(ids);
    } catch (error) {
      if (!(error instanceof RemoteError)) throw error;
      if (ids.length === 1) refused.add(ids[0] as string);
      else for (const half of inBatches(ids, Math.ceil(ids.length / 2))) await this.fetchBisecting(half, refused);
    }
  }

  describe(cloud: CloudBuilder): OnApplied {
    const routers = [...this.routers.values()].filter(isServed);
    for (const known of this.routers.values()) if (known.needsVrrp) cloud.leaveToKeepalived(known);
    for (const known of routers) {
      cloud.serveRouter(known, this.localPorts(known));
      for (const { id, networkId } of distributedSubnets(known))
        for (const [ip, mac] of this.neighbours.get(id) ?? []) cloud.addFdbEntry(networkId, mac, [ip]);
    }
    for (const [id, reason] of this.preserved) cloud.preserve("routers", id, reason);
    this.neighbours.keep(routers.flatMap(distributedSubnets));
    return (outcome) => {
      for (const known of routers) this.noteStatuses(known, cloud, outcome);
      this.noteDepartures(new Set(routers.map(({ router }) => router.id)), outcome);
      const used = new Set(routers.flatMap(({ fipGateway }) => fipGateway?.port.network_id ?? []));
      if (this.preserved.size === 0) this.releaseQueue.add(this.externalNetworks.difference(used));
      this.externalNetworks = this.preserved.size === 0 ? used : used.union(this.externalNetworks);
    };
  }

  /** A report also turns the router's former floating IPs DOWN, so one is due when any has gone. */
  private noteStatuses(
    { router, floatingIps, forwarded }: KnownRouter,
    cloud: CloudBuilder,
    outcome: PassResult,
  ): void {
    const isCentralHere = router.host === this.context.host;
    const hasFault = (id: string): boolean =>
      cloud.faults.has("floatingips", id) || isSetAside(outcome, "floatingips", id);
    const here = floatingIps.filter(
      ({ fip, withSnat }) =>
        (outcome.node.lookup("floatingips", fip.id) || hasFault(fip.id)) && (!withSnat || isCentralHere),
    );
    const works = ({ id, port_id }: FloatingIp): boolean =>
      !hasFailed(outcome, router.id) && !hasFault(id) && !isSetAside(outcome, "ports", port_id ?? "");
    const now = Object.fromEntries([
      ...here.map(({ fip }) => [fip.id, works(fip) ? "ACTIVE" : "ERROR"]),
      ...(isCentralHere ? forwarded.map((id) => [id, "ERROR"]) : []),
    ]);
    const before = this.statuses.get(router.id) ?? Object.fromEntries(here.map((one) => [one.fip.id, one.status]));
    this.statuses.set(router.id, now);
    if (!same(now, before)) this.statusQueue.add([router.id]);
  }

  /** The floating IPs that went with their router, or while the agent was not running, are turned DOWN in the same way. */
  private noteDepartures(present: ReadonlySet<string>, { node }: PassResult): void {
    for (const [id, statuses] of this.statuses) {
      if (present.has(id)) continue;
      this.statuses.delete(id);
      if (Object.keys(statuses).length > 0) this.statusQueue.add([id]);
    }
    for (const [id, fips] of this.previous)
      if (id && fips.some((fip) => !node.lookup("floatingips", fip.id))) this.statusQueue.add([id]);
    this.previous.clear();
  }

  private reportStatuses(router_id: string): Promise<void> {
    return this.server.tell(Topic.L3, "1.1", "update_floatingip_statuses", {
      router_id,
      fip_statuses: this.statuses.get(router_id) ?? {},
    });
  }

  /** Deletes this node's floating IP gateway port once no router needs it, to free its public address. */
  private async releaseGateway(network_id: string): Promise<void> {
    if (this.externalNetworks.has(network_id)) return;
    await this.server.tell(Topic.L3, "1.7", "delete_agent_gateway_port", { network_id, host: this.context.host });
    this.refreshBehind(network_id);
  }
}

/** Of a distributed HA router, only the SNAT part needs VRRP. */
const isServed = ({ router, needsVrrp }: KnownRouter): boolean => router.distributed || !needsVrrp;

const distributedSubnets = ({ router, interfaces }: KnownRouter): { id: string; networkId: string }[] =>
  router.distributed
    ? interfaces.flatMap(({ port, subnets }) => subnets.map(({ id }) => ({ id, networkId: port.network_id })))
    : [];
