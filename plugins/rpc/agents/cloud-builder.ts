import {
  type Cloud,
  CloudIndex,
  type Collection,
  type Config,
  contains,
  DeviceOwner,
  deriveId,
  familyOf,
  isEdgeOf,
  isRouterPort,
  isTunnelType,
  type Model,
  memo,
  type Network,
  type NetworkType,
  opt,
  type Port,
  perCollection,
  type Resource,
  type ResourceOf,
  type Router,
  type Subnet,
  singularOf,
  TUNNEL_TYPES,
} from "nucleon/internal";
import type { MeteredRouter } from "../../metering/index.ts";
import type { Segment } from "../wire/objects.ts";
import { type KnownPort, portStub } from "../wire/resources.ts";
import type { KnownFloatingIp, KnownRouter, RouterPort } from "../wire/routers.ts";
import { type CarriedOver, carriedOver } from "./carry-over.ts";
import { Faults } from "./faults.ts";
import { type HaRouter, haRecordOf } from "./ha-routers.ts";
import { attachmentsOf, brokenSubnetsOf, faultOfFloatingIp, portsOf } from "./router-parts.ts";
import { screenPort, screenRoutes, screenSubnet } from "./screening.ts";
import type { SharedState } from "./shared-state.ts";

const NETWORK_TYPES: readonly string[] = [...TUNNEL_TYPES, "vlan", "flat", "local"];

const HA_OWNERS: readonly string[] = [DeviceOwner.HA_INTERFACE, DeviceOwner.HA_VRRP];

function segmentFault({ type, physnet, id }: Segment): string | undefined {
  if (!NETWORK_TYPES.includes(type)) return `its type ${type} is not supported`;
  if ((type === "vlan" || type === "flat") && !physnet) return "its segment has no physical network";
  const highest = { vlan: 4094, vxlan: 2 ** 24 - 1, geneve: 2 ** 24 - 1, gre: 2 ** 32 - 1 }[type];
  return highest && (id === null || id > highest) ? `its segment has no id that ${type} can carry` : undefined;
}

type Tables = { [C in Collection]: Map<string, ResourceOf[C]> };

/** Joins what the agents know, each from its own answers and of its own age, into one cloud with no loose ends. */
export class CloudBuilder {
  readonly servicePorts = new Set<string>();
  readonly warnings = new Set<string>();
  readonly metered: Record<string, MeteredRouter> = {};
  readonly haRouters: Record<string, HaRouter> = {};
  /** Routers whose ports Neutron's agent has plugged, and keepalived drives. */
  private readonly underKeepalived = new Set<string>();
  readonly faults = new Faults((text) => this.warn(text));
  private readonly tables = perCollection<Tables>(() => new Map());
  /** The newest word on each port. */
  private readonly ports = new Map<string, KnownPort>();
  /** Only the OVS agent hears when a port's filters change. */
  private readonly guests = new Map<string, Port>();
  /** The fields that only the DHCP or the L3 agent is told. They outlast another agent's newer word on the port. */
  private readonly extras = new Map<string, Pick<Port, "dns_assignment" | "address_scopes">>();
  private readonly dnsDomains = new Map<string, string | undefined>();
  private readonly boundSegments = new Map<string, Segment>();
  private readonly dhcpSubnets = new Map<string, readonly Subnet[]>();
  private readonly routers: KnownRouter[] = [];
  /** Addresses by network and MAC, of ports that may be known in no other way. */
  private readonly fdb = new Map<string, Map<string, Set<string>>>();
  private readonly endpoints = new Set<string>();
  /** Hosts whose guests' floating IPs are translated elsewhere. */
  private readonly noExternalHosts = new Set<string>();
  private readonly preserved: ["networks" | "routers", string][] = [];
  private readonly stored: CloudIndex;

  constructor(
    private readonly context: { host: string; config: Config; agents: readonly string[] },
    private readonly shared: SharedState,
    private readonly model: Model,
  ) {
    this.stored = new CloudIndex(model.cloud);
  }

  add<C extends Collection>(collection: C, resources: Iterable<ResourceOf[C]>): void {
    for (const resource of resources) this.tables[collection].set(resource.id, resource);
  }

  /** Something that an operator should know, for as long as it holds. */
  warn(text: string): void {
    this.warnings.add(text);
  }

  known(id: string): KnownPort | undefined {
    return this.ports.get(id);
  }

  update(known: KnownPort): void {
    if (known.revision > (this.ports.get(known.port.id)?.revision ?? -1)) this.ports.set(known.port.id, known);
  }

  /** A port whose interface someone else has plugged in here. */
  plugged(known: KnownPort, segment: Segment | undefined): void {
    this.update(known);
    this.guests.set(known.port.id, known.port);
    if (segment) this.boundSegments.set(known.port.network_id, segment);
  }

  private extend(id: string, fields: Pick<Port, "dns_assignment" | "address_scopes">): void {
    this.extras.set(id, { ...this.extras.get(id), ...fields });
  }

  serveDhcp(own: KnownPort, subnets: readonly Subnet[], ports: Iterable<KnownPort>, dnsDomain?: string): void {
    // Neutron's DHCP agent does not heed a network's domain.
    if (this.shared.serverKind !== "neutron") this.dnsDomains.set(own.port.network_id, dnsDomain);
    this.servicePorts.add(own.port.id);
    this.dhcpSubnets.set(own.port.network_id, subnets);
    for (const known of ports) {
      if (known.port.device_owner === DeviceOwner.FLOATING_IP) continue;
      this.update(known);
      this.extend(known.port.id, { dns_assignment: known.port.dns_assignment });
    }
  }

  route(known: KnownRouter, local: readonly RouterPort[]): void {
    this.routers.push(known);
    for (const { port } of local) this.servicePorts.add(port.id);
    for (const one of portsOf(known)) {
      this.update(one);
      this.extend(one.port.id, { address_scopes: one.port.address_scopes });
    }
    for (const text of known.warnings) this.warn(text);
  }

  routes(routerId: string): boolean {
    const isKept = this.stored.lookup("routers", routerId) && this.preserved.some(([, id]) => id === routerId);
    return Boolean(isKept) || this.routers.some(({ router }) => router.id === routerId);
  }

  addFdbEntry(networkId: string, mac: string, ips: readonly string[]): void {
    const known = memo(
      memo(this.fdb, networkId, () => new Map()),
      mac,
      () => new Set<string>(),
    );
    for (const ip of ips) known.add(ip);
  }

  /** Whatever this node has of a router, or of a network's DHCP server, stays as it was last stored. */
  preserve(collection: "networks" | "routers", id: string, reason: string): void {
    this.preserved.push([collection, id]);
    this.warn(`${singularOf(collection)} ${id} is left as it stands: ${reason}`);
  }

  leaveToKeepalived(known: KnownRouter): void {
    const { id, distributed } = known.router;
    const record = haRecordOf(known, this.model);
    if (record) this.haRouters[id] = record;
    this.underKeepalived.add(id);
    const part = distributed ? `the SNAT part of router ${id}` : `router ${id}`;
    this.warn(
      `${part} is left as it stands: it is an HA router, which is not supported; its ports and floating IPs can only be removed`,
    );
  }

  /** The routers with port forwardings. */
  get forwarding(): string[] {
    return this.routers.flatMap(({ router, forwarded }) => (forwarded.length > 0 ? router.id : [])).sort();
  }

  /** The routers that are left as another agent made them. */
  get foreignRouters(): string[] {
    return this.preserved
      .flatMap(([collection, id]) => (collection === "routers" && !this.stored.lookup("routers", id) ? id : []))
      .sort();
  }

  /** An earlier agent's router or DHCP server that has since moved would answer for an address that is now elsewhere. */
  private blockLeftoverPorts(): void {
    const { agents } = this.context;
    for (const port of this.guests.values()) {
      const isDhcp = port.device_owner === DeviceOwner.DHCP && agents.includes("dhcp");
      const isPreserved =
        this.underKeepalived.has(port.device_id) || this.preserved.some(([, id]) => id === port.device_id);
      const isRouter =
        (isRouterPort(port) || HA_OWNERS.includes(port.device_owner)) && agents.includes("l3") && !isPreserved;
      if (this.servicePorts.has(port.id) || !(isDhcp || isRouter)) continue;
      this.guests.delete(port.id);
      // Then it is ours, and goes with this pass.
      if (this.stored.lookup("ports", port.id)?.["binding:host_id"] === this.context.host) continue;
      const owner = isDhcp ? `DHCP for network ${port.network_id}` : `router ${port.device_id}`;
      this.warn(`port ${port.id} passes nothing: it is left over from ${owner}, which is no longer on this node`);
    }
  }

  private isLocal(id: string): boolean {
    return this.servicePorts.has(id) || this.guests.has(id);
  }

  /** As the server does when it binds: the first segment that this node can reach. */
  private segmentOf(id: string, segments: readonly Segment[]): Segment | undefined {
    const { config } = this.context;
    const reaches = ({ type, physnet }: Segment): boolean =>
      physnet ? config.get(opt.bridgeMappings).has(physnet) : config.get(opt.tunnelTypes).some((own) => own === type);
    const bound = this.boundSegments.get(id);
    // A network's only segment may be given a new id, of which its ports are not told.
    const isCurrent = segments.length > 1 || segments[0]?.type !== bound?.type;
    return (isCurrent ? bound : undefined) ?? segments.find(reaches) ?? segments[0];
  }

  private addNetwork(id: string, isHere: boolean, isExternal: boolean): void {
    const known = this.shared.networks.get(id);
    const segment = known && this.segmentOf(id, known.segments);
    if (!known || !segment) return;
    const fault = segmentFault(segment);
    if (fault) {
      this.faults.about("networks", id)(fault);
      return;
    }
    const type = segment.type as NetworkType;
    const table = isHere && isTunnelType(type) ? this.shared.population?.tables.get(id) : undefined;
    const others = [...(table?.flooded ?? [])].map((endpoint) => this.hostAt(endpoint));
    for (const [mac, { ips }] of table?.entries ?? []) this.addFdbEntry(id, mac, ips);
    const network: Network = {
      ...known.fields,
      qos_policy_id: this.policy(known.fields.qos_policy_id),
      dns_domain: this.dnsDomains.get(id),
      "router:external": isExternal,
      "provider:network_type": type,
      "provider:physical_network": segment.physnet,
      "provider:segmentation_id": segment.id,
      hosts: [...(isHere ? [this.context.host] : []), ...others].sort(),
    };
    this.add("networks", [network]);
    this.add("subnets", this.dhcpSubnets.get(id) ?? known.subnets);
    for (const text of known.warnings) this.warn(text);
  }

  private hostAt(endpoint: string): string {
    this.endpoints.add(endpoint);
    return this.shared.peers?.nameOf(endpoint) ?? endpoint;
  }

  private policy(id: string | null = null): string | null {
    const known = this.shared.policies?.get(id);
    if (!known) return null;
    this.add("qos_policies", [known.policy]);
    for (const text of known.warnings) this.warn(text);
    return id;
  }

  /** A router hears of changes to its subnets, which the directory does not. */
  private addRouterSubnets(known: KnownRouter): void {
    for (const { port, subnets, otherSubnets } of portsOf(known)) {
      const { network_id } = port;
      for (const routerSubnet of this.tables.networks.has(network_id) ? [...subnets, ...otherSubnets] : []) {
        const present = this.tables.subnets.get(routerSubnet.id);
        if (present && this.dhcpSubnets.has(network_id)) continue;
        const bare = { name: "", source: "server" as const, enable_dhcp: false, allocation_pools: [], host_routes: [] };
        const modes = { ip_version: familyOf(routerSubnet.cidr), ipv6_address_mode: routerSubnet.ipv6_ra_mode };
        this.add("subnets", [{ ...bare, ...modes, network_id, ...present, ...routerSubnet }]);
      }
    }
  }

  /** Nothing may use a subnet that the directory still has and the server has not. */
  private dropStaleSubnets(): void {
    const routerPorts = this.routers.flatMap(portsOf).filter(({ subnets }) => subnets.length > 0);
    const covered = new Set(routerPorts.map(({ port }) => port.network_id));
    const current = new Set([
      ...routerPorts.flatMap(({ subnets, otherSubnets }) => [...subnets, ...otherSubnets].map(({ id }) => id)),
      ...[...this.guests.values()].flatMap(({ fixed_ips }) => fixed_ips.map(({ subnet_id }) => subnet_id)),
    ]);
    for (const { id, network_id } of this.tables.subnets.values())
      if (covered.has(network_id) && !current.has(id) && !this.dhcpSubnets.has(network_id))
        this.tables.subnets.delete(id);
  }

  private screenSubnets(): void {
    const { subnets } = this.tables;
    for (const subnet of subnets.values()) {
      const usable = screenSubnet(subnet, this.faults.about("subnets", subnet.id));
      if (this.faults.has("subnets", subnet.id))
        this.faults.imply("networks", subnet.network_id, `its subnet ${subnet.id} has a fault`);
      if (usable) subnets.set(subnet.id, usable);
      else subnets.delete(subnet.id);
    }
  }

  private hostOf(port: Port): string {
    if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE) return "";
    if (this.isLocal(port.id)) return this.context.host;
    const entry = this.shared.population?.tables.get(port.network_id)?.entries.get(port.mac_address);
    return entry ? this.hostAt(entry.endpoint) : "";
  }

  private addPort(port: Port): void {
    if (!this.tables.networks.has(port.network_id)) return;
    const guest = this.guests.get(port.id);
    const merged = {
      ...port,
      "binding:host_id": this.hostOf(port),
      port_security_enabled: guest?.port_security_enabled ?? false,
      security_groups: guest?.security_groups,
      ...this.extras.get(port.id),
      qos_policy_id: this.isLocal(port.id) ? this.policy((guest ?? port).qos_policy_id) : null,
    };
    this.add("ports", [screenPort(merged, this.tables.subnets, this.faults.about("ports", port.id))]);
  }

  /** A stub for each MAC that no known port has. The DHCP agent knows all ports of its networks, and must be given no other. */
  private addFdbPorts(): void {
    const ports = Map.groupBy(this.tables.ports.values(), ({ network_id }) => network_id);
    const subnets = Map.groupBy(this.tables.subnets.values(), ({ network_id }) => network_id);
    for (const [networkId, fdb] of this.fdb) {
      if (this.dhcpSubnets.has(networkId)) continue;
      const macs = new Set(ports.get(networkId)?.map(({ mac_address }) => mac_address));
      const taken = new Set(ports.get(networkId)?.flatMap(({ fixed_ips }) => fixed_ips.map((ip) => ip.ip_address)));
      for (const [mac, ips] of fdb) {
        if (macs.has(mac)) continue;
        const fixed_ips = [...ips].sort().flatMap((ip_address) => {
          const subnet = subnets.get(networkId)?.find(({ cidr }) => contains(cidr, ip_address));
          // An address pair may name the broadcast address, which is no neighbour.
          return subnet && !isEdgeOf(subnet.cidr, ip_address) && !taken.has(ip_address)
            ? [{ subnet_id: subnet.id, ip_address }]
            : [];
        });
        for (const { ip_address } of fixed_ips) taken.add(ip_address);
        this.addPort({ ...portStub(deriveId("ports", networkId, mac), networkId, mac), fixed_ips });
      }
    }
  }

  private addFloatingIp(router: Router, { fip, target, host, withSnat }: KnownFloatingIp, fault?: string): void {
    const own = this.context.host;
    if (target && !this.tables.ports.has(target.id)) this.addPort(target);
    const port = this.tables.ports.get(fip.port_id ?? "");
    if (router.distributed && !withSnat) {
      if (!port || host !== own) return;
      if (!this.context.agents.includes("ovs")) this.add("ports", [{ ...port, "binding:host_id": own }]);
      // It waits for its guest. Calling the port local any sooner would let the guest in without its filters.
      else if (!this.isLocal(port.id)) return;
    }
    if (fault) {
      this.faults.about("floatingips", fip.id)(`it passes nothing: ${fault}`);
      return;
    }
    if (withSnat && port) this.noExternalHosts.add(port["binding:host_id"]);
    this.add("floatingips", [{ ...fip, port_id: port?.id ?? null }]);
  }

  private addRouter(known: KnownRouter): void {
    const { router } = known;
    const gateway = this.tables.ports.get(known.gateway?.port.id ?? "");
    const info = router.external_gateway_info;
    this.add("routers", [
      {
        ...router,
        routes: screenRoutes(router.routes, attachmentsOf(known, this.tables), this.faults.about("routers", router.id)),
        external_gateway_info: info && gateway ? { ...info, external_fixed_ips: gateway.fixed_ips } : null,
      },
    ]);
    const broken = brokenSubnetsOf(known, this.tables, this.faults);
    for (const { id } of broken.inner) this.faults.imply("routers", router.id, `subnet ${id} cannot be routed`);
    for (const floating of !info || gateway ? known.floatingIps : [])
      this.addFloatingIp(router, floating, faultOfFloatingIp(floating, known, broken));
  }

  private carryOver(collection: "networks" | "routers", id: string): void {
    const { stored, tables } = this;
    const parts = carriedOver(stored, collection, id, this.routers);
    for (const kind of Object.keys(parts) as (keyof CarriedOver)[])
      this.add(
        kind,
        parts[kind].filter((one) => !tables[kind].has(one.id)),
      );
    const [router] = parts.routers;
    for (const { network_id } of router?.distributed ? stored.interfacesOf(router) : [])
      for (const { mac_address, fixed_ips } of stored.portsOn(network_id))
        this.addFdbEntry(
          network_id,
          mac_address,
          fixed_ips.map(({ ip_address }) => ip_address),
        );
  }

  private addHosts(): void {
    const { host } = this.context;
    this.add("hosts", this.shared.peers?.hosts(this.endpoints) ?? []);
    const roles = (["dhcp", "l3"] as const).filter((role) => this.context.agents.includes(role));
    this.add("hosts", [{ ...this.tables.hosts.get(host), id: host, name: host, source: "server", roles }]);
    for (const name of this.noExternalHosts) {
      const peer = name === host ? undefined : this.tables.hosts.get(name);
      if (peer) this.add("hosts", [{ ...peer, agent_mode: "dvr_no_external" }]);
    }
  }

  finish(): Cloud {
    this.blockLeftoverPorts();
    const here = new Set(
      [...this.ports.values()].flatMap(({ port }) => (this.isLocal(port.id) ? port.network_id : [])),
    );
    const external = new Set(this.routers.flatMap(({ gateway }) => gateway?.port.network_id ?? []));
    for (const id of here.union(external)) this.addNetwork(id, here.has(id), external.has(id));
    for (const router of this.routers) this.addRouterSubnets(router);
    this.dropStaleSubnets();
    this.screenSubnets();
    for (const { port, warnings } of this.ports.values()) {
      this.addPort(port);
      if (this.dhcpSubnets.has(port.network_id) || this.guests.has(port.id))
        for (const text of warnings) this.warn(text);
    }
    for (const router of this.routers) this.addRouter(router);
    for (const [collection, id] of this.preserved) this.carryOver(collection, id);
    this.addFdbPorts();
    this.addHosts();
    // The order of the server's answers must not show as a change.
    return perCollection<Cloud>((collection) =>
      [...(this.tables[collection] as Map<string, Resource>).values()].sort((a, b) => (a.id < b.id ? -1 : 1)),
    );
  }
}
