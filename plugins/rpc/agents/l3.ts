import {
  type AgentMode,
  cachedBy,
  field as f,
  mapLimited,
  memo,
  type Node,
  opt,
  unique,
  WatchedMap,
} from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import { type Endpoint, isRemote, RemoteError } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import { inBatches, ResourceCache } from "../sync/resource-cache.ts";
import { Postponed, type WorkQueue } from "../sync/work-queue.ts";
import { portSchema } from "../wire/resources.ts";
import {
  type KnownRouter,
  portsOf,
  type RouterPort,
  type RouterSubnet,
  routerPortSchema,
  routerSchema,
} from "../wire/routers.ts";
import type { Agent, AgentState } from "./agent.ts";
import { type Draft, forEach } from "./cloud/draft.ts";
import { portRow, preserve, type Row, warning } from "./cloud/rows.ts";
import type { AgentContext } from "./context.ts";
import { FloatingIpStatus } from "./floating-ip-status.ts";
import { HaPorts } from "./ha-ports.ts";
import { HaStates } from "./ha-states.ts";
import { on, onPayload } from "./handlers.ts";
import { agentOpt } from "./options.ts";
import type { Applied } from "./pass-result.ts";
import { RouterPushes } from "./router-pushes.ts";
import { pullRouterResources, routerWires, withoutResources } from "./router-resources.ts";
import { ServerClient } from "./server-client.ts";
import type { SharedState } from "./shared-state.ts";

const ROUTERS_PER_CALL = 32;
/** Neutron needs a tenth of a second to describe a router, and one of its workers answers a call. */
const CALLS_AT_ONCE = 2;
const NO_HA_PORT = "its HA port is missing or cannot be read";

/** Older servers send whole routers where newer ones send ids. */
const routerIds = z.array(z.union([f.id, z.object({ id: f.id }).transform(({ id }) => id)]));
const arpEntry = { arp_table: z.object({ subnet_id: f.id, ip_address: f.ip, mac_address: f.mac }) };

/** Caches the routers that the server has scheduled to this node. */
export class L3Agent implements Agent {
  readonly endpoints: Endpoint[];
  private readonly routers = new WatchedMap<KnownRouter>();
  /** Why each of these routers is left as it stands. */
  private readonly preserved = new Map<string, string>();
  /** The MAC of each address, by subnet, for the static ARP entries that a distributed router needs. */
  private readonly neighbours: ResourceCache<ReadonlyMap<string, string>>;
  private readonly pushes: RouterPushes;
  /** The router ids of each fetch in flight. */
  private readonly fetching = new Set<readonly string[]>();
  private readonly gatewayCalls = new Map<string, Promise<RouterPort | null>>();
  private readonly status: FloatingIpStatus;
  private readonly haPorts: HaPorts;
  private readonly haStates: HaStates;
  private externalNetworks: ReadonlySet<string> = new Set();
  private readonly journal: Journal;
  private readonly queue: WorkQueue;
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
    const wires = routerWires(context);
    this.mode = node.option(opt.agentMode) ?? "legacy";
    this.status = new FloatingIpStatus(context, node);
    this.haPorts = new HaPorts(context, node);
    this.haStates = new HaStates(context);
    this.server = new ServerClient(context);
    this.schema = routerSchema(
      host,
      wires.flatMap(({ floatingIpsKey }) => floatingIpsKey ?? []),
    );
    this.journal = new Journal(changed);
    this.neighbours = new ResourceCache(context, "the ports behind a router", (ids) => this.fetchNeighbours(ids));
    this.queue = queues.open("fetch routers", (ids) => this.fetch(ids), {
      batch: ROUTERS_PER_CALL,
      parallel: CALLS_AT_ONCE,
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
      add_arp_entry: onPayload(arpEntry, ({ arp_table: { subnet_id, ip_address, mac_address } }) => {
        this.neighbours.edit(subnet_id, (table) => new Map(table).set(ip_address, mac_address));
        // A target port is fetched with its router, and nothing else tells of its new MAC.
        this.refreshWhere(({ resources }) =>
          resources.some(({ target }) => {
            const [ip] = target?.fixed_ips ?? [];
            return ip?.subnet_id === subnet_id && ip.ip_address === ip_address && target?.mac_address !== mac_address;
          }),
        );
      }),
      del_arp_entry: onPayload(arpEntry, ({ arp_table: { subnet_id, ip_address, mac_address } }) =>
        this.neighbours.edit(
          subnet_id,
          (table) => new Map([...table].filter(([ip, mac]) => ip !== ip_address || mac !== mac_address)),
        ),
      ),
      agent_updated: () => context.resync("l3"),
    };
    this.pushes = new RouterPushes(context, {
      routers: this.routers.all,
      pending: () => [...this.preserved.keys(), ...[...this.fetching].flat()],
      fetches: this.queue,
      prune: (ids) =>
        this.journal.apply(() => {
          for (const known of ids.flatMap((id) => this.routers.get(id) ?? [])) this.put(known);
        }),
      release: (routerId, id) => this.status.release(routerId, id),
    });
    this.endpoints = [{ topic: "l3_agent", host, methods }, ...this.pushes.endpoints];
  }

  state(): AgentState {
    const { config } = this.context;
    const wires = routerWires(this.context);
    const total = (count: (router: KnownRouter) => number): number =>
      [...this.routers.all.values()].reduce((sum, one) => sum + count(one), 0);
    return {
      agent_type: "L3 agent",
      binary: "neutron-l3-agent",
      topic: "l3_agent",
      resource_versions: this.pushes.versions,
      availability_zone: config.get(agentOpt.availabilityZone),
      configurations: {
        agent_mode: this.mode,
        handle_internal_only_routers: config.get(agentOpt.internalOnlyRouters),
        external_network_bridge: config.get(opt.externalBridge),
        interface_driver: "openvswitch",
        extensions: wires.flatMap(({ kind }) => kind.agentExtension ?? []),
        routers: this.routers.all.size,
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

  private refreshWhere(isMeant: (known: KnownRouter) => boolean): void {
    this.queue.add([...this.routers.all.values()].filter(isMeant).map(({ router }) => router.id));
  }

  private refreshBehind(networkId: string): void {
    this.refreshWhere(({ gateway }) => gateway?.port.network_id === networkId);
  }

  private put(known: KnownRouter): void {
    this.preserved.delete(known.router.id);
    this.routers.set(known.router.id, withoutResources(known, this.pushes.tombstones));
  }

  /** The router's ports that have a device on this node. */
  private localPorts({ router, gateway, interfaces, snatPorts, fipGateway, haPort }: KnownRouter): RouterPort[] {
    const central = gateway && router.host === this.context.host ? [gateway, ...snatPorts] : [];
    return [...interfaces, ...central, fipGateway, haPort].filter((port) => port !== undefined);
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

  /** The server makes the port when it is first asked, so fetches that run side by side share one call. */
  private askFipGateway(network_id: string): Promise<RouterPort | null> {
    const args = { network_id, host: this.context.host };
    return memo(this.gatewayCalls, network_id, () =>
      this.server
        .call(Topic.L3, "1.2", "get_agent_gateway_port", args, routerPortSchema.nullable())
        .finally(() => this.gatewayCalls.delete(network_id)),
    );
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
    if (!this.routers.all.values().some(waits)) return;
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
    const central = routers.filter(({ router }) => router.host === this.context.host);
    await Promise.all([
      pullRouterResources(this.context, central),
      this.shared.prepare(routers.flatMap((one) => this.localPorts(one)).map(({ port }) => port)),
      this.shared.networks.ensure(routers.map(({ gateway }) => gateway?.port.network_id ?? null)),
      this.neighbours.ensure(routers.flatMap(distributedSubnets).map(({ id }) => id)),
    ]);
    return { routers: items, unreadable };
  }

  /** Fetches these routers, and drops those that the reply lacks: they are not on this node. */
  private fetch(ids: string[]): Promise<void> {
    this.fetching.add(ids);
    return this.journal.fetch(
      () => this.ask(ids).finally(() => this.fetching.delete(ids)),
      ({ routers, unreadable }) => {
        const found = new Set(routers.map(({ router }) => router.id));
        for (const id of ids) if (!found.has(id)) this.drop(id);
        for (const known of routers) this.put(known);
        for (const subnet of routers.flatMap(subnetsOf)) this.shared.routerSubnets.set(subnet.id, subnet);
        for (const { router, haState } of routers)
          if (router.ha && router.host === this.context.host) this.haStates.fetched(router.id, haState);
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
    const batches = inBatches(all, Math.min(Math.ceil(all.length / CALLS_AT_ONCE) || 1, ROUTERS_PER_CALL));
    do await mapLimited(batches, CALLS_AT_ONCE, (ids) => this.fetchBisecting(ids, refused));
    while (await this.haPorts.resetAfterReboot([...this.routers.all.values()]));
    for (const id of refused) if (!this.routers.has(id)) this.preserved.set(id, "the server fails to describe it");
    this.forgetUnusedSubnets();
    this.context.changed();
    if (!checking) this.queue.add(refused, "background");
    this.haStates.retry();
  }

  private forgetUnusedSubnets(): void {
    const { routerSubnets } = this.shared;
    const used = new Set([...this.routers.all.values()].flatMap(subnetsOf).map(({ id }) => id));
    for (const id of routerSubnets.keys()) if (!used.has(id)) routerSubnets.delete(id);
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

  *describe(draft: Draft): Iterable<Row> {
    yield* this.describeRouters(draft);
    for (const id of this.pushes.tombstones) yield { kind: "deleted", id };
    for (const [id, reason] of this.preserved) yield* preserve("routers", id, reason);
  }

  private readonly describeRouters = forEach(
    () => this.routers.keys(),
    (draft, id) => {
      const known = this.routers.get(id) as KnownRouter;
      if (!known.lacksHaPort) return isServed(known) ? this.rowsOf(known) : [];
      const stored = draft.stored.lookup("routers", id);
      if (!stored || stored.ha) return preserve("routers", id, NO_HA_PORT);
      // One that was a plain router here must stop, since its other hosts now elect a master without it.
      return [
        warning(`router ${id} is not started here: ${NO_HA_PORT}`),
        ...(isServed(known) ? this.rowsOf(known) : []),
      ];
    },
  );

  /** What changes most comes last, so that the rows before it stay as they are. */
  private *rowsOf(known: KnownRouter): Iterable<Row> {
    const routerId = known.router.id;
    const local = this.localPorts(known);
    for (const one of portsOf(known))
      yield portRow({ from: "router", known: one, isService: local.includes(one), isGateway: one === known.gateway });
    yield* known.warnings.map(warning);
    for (const { id, networkId } of distributedSubnets(known))
      yield { kind: "neighbours", id: networkId, macs: this.neighbours.get(id) ?? new Map() };
    for (const { target } of known.resources)
      if (target) yield { kind: "target", id: target.id, routerId, port: target };
    for (const { fip, target } of known.floatingIps)
      if (fip.port_id) yield { kind: "target", id: fip.port_id, routerId, floatingIpId: fip.id, port: target };
    yield { kind: "router", id: routerId, known };
  }

  assembled(draft: Draft): string[] {
    this.status.snapshotTaken();
    this.neighbours.keep(() => draft.all("router").flatMap(({ known }) => distributedSubnets(known)));
    return this.haPorts.warningsOf(draft);
  }

  applied(pass: Applied): void {
    const { draft, node } = pass;
    this.status.applied(pass);
    this.haStates.follow(node);
    const used = gatewayNetworksOf(draft.all("router"));
    const isAllKnown = draft.all("preserved").every(({ collection }) => collection !== "routers");
    if (isAllKnown) this.releaseQueue.add(this.externalNetworks.difference(used));
    this.externalNetworks = isAllKnown ? used : used.union(this.externalNetworks);
  }

  start(): void {
    this.haStates.start();
  }

  stop(): void {
    this.haStates.stop();
  }

  /** Deletes this node's floating IP gateway port once no router needs it, to free its public address. */
  private async releaseGateway(network_id: string): Promise<void> {
    if (this.externalNetworks.has(network_id)) return;
    await this.server.tell(Topic.L3, "1.7", "delete_agent_gateway_port", { network_id, host: this.context.host });
    this.refreshBehind(network_id);
  }
}

/** Whether any part of the router can run here. */
const isServed = ({ router }: KnownRouter): boolean => router.distributed || router.host !== "";

const subnetsOf = (known: KnownRouter): RouterSubnet[] =>
  portsOf(known).flatMap(({ subnets, otherSubnets }) => [...subnets, ...otherSubnets]);

/** The external networks on which these routers need this node's floating IP gateway port. */
const gatewayNetworksOf = cachedBy((routers: readonly { known: KnownRouter }[]) => {
  const networks = new Set<string>();
  for (const { known } of routers) if (known.fipGateway) networks.add(known.fipGateway.port.network_id);
  return networks;
});

const distributedSubnets = ({ router, interfaces }: KnownRouter): { id: string; networkId: string }[] =>
  router.distributed
    ? interfaces.flatMap(({ port, subnets }) => subnets.map(({ id }) => ({ id, networkId: port.network_id })))
    : [];
