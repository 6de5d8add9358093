import {
  CloudIndex,
  type Collection,
  DeviceOwner,
  type Model,
  memo,
  type Port,
  perCollection,
  type ResourceOf,
  type Subnet,
  singularOf,
} from "nucleon/internal";
import type { MeteredRouter } from "../../../metering/index.ts";
import type { Segment } from "../../wire/objects.ts";
import type { KnownPort } from "../../wire/resources.ts";
import { type KnownRouter, portsOf, type RouterPort } from "../../wire/routers.ts";
import type { AgentContext } from "../context.ts";
import type { SharedState } from "../shared-state.ts";
import { Faults } from "./faults.ts";

export type Tables = { [C in Collection]: Map<string, ResourceOf[C]> };

type PortExtras = Pick<Port, "dns_assignment" | "address_scopes">;

/** Collects what each agent knows, from replies of different ages. `assembleCloud` then joins it into `tables`. */
export class CloudBuilder {
  /** The cloud so far. */
  readonly tables = perCollection<Tables>(() => new Map());
  readonly stored: CloudIndex;
  readonly warnings = new Set<string>();
  readonly faults = new Faults((text) => this.warn(text));

  /** The highest revision of each port. */
  readonly ports = new Map<string, KnownPort>();
  /** The OVS agent's copy of the ports that others plugged in. Only it hears when their filters change. */
  readonly pluggedPorts = new Map<string, Port>();
  /** The ports of this node's routers and DHCP servers. */
  readonly servicePorts = new Set<string>();
  /** Fields that only the DHCP or the L3 agent gets, and so that a newer revision from another agent lacks. */
  readonly portExtras = new Map<string, PortExtras>();
  /** Ports of which only some addresses are known, such as a floating IP's. */
  readonly partialPorts = new Set<string>();
  /** FDB entries: addresses by network and MAC, of ports that may be known in no other way. */
  readonly fdb = new Map<string, Map<string, Set<string>>>();

  readonly boundSegments = new Map<string, Segment>();
  readonly dnsDomains = new Map<string, string | undefined>();
  /** The subnets of each network whose DHCP is served here. */
  readonly dhcpSubnets = new Map<string, readonly Subnet[]>();

  readonly routers: KnownRouter[] = [];
  readonly metered: Record<string, MeteredRouter> = {};
  readonly preserved: [collection: "networks" | "routers", id: string][] = [];
  /** The ids of resources that are known to be deleted, and that a preserved router therefore loses. */
  readonly deleted = new Set<string>();

  /** The tunnel endpoints in use. */
  readonly endpoints = new Set<string>();
  /** Hosts without external access: their VMs' floating IPs are translated on the SNAT host. */
  readonly noExternalHosts = new Set<string>();

  constructor(
    readonly context: Pick<AgentContext, "host" | "config" | "agents" | "wires">,
    readonly shared: SharedState,
    model: Model,
  ) {
    this.stored = new CloudIndex(model.cloud);
  }

  add<C extends Collection>(collection: C, resources: Iterable<ResourceOf[C]>): void {
    for (const resource of resources) this.tables[collection].set(resource.id, resource);
  }

  /** Adds warnings, which the log and `status` show for as long as they hold. */
  warn(...texts: readonly string[]): void {
    for (const text of texts) this.warnings.add(text);
  }

  updatePort(known: KnownPort): void {
    if (known.revision > (this.ports.get(known.port.id)?.revision ?? -1)) this.ports.set(known.port.id, known);
  }

  /** Adds a port whose interface someone else, such as Nova, has plugged in here. */
  plugged(known: KnownPort, segment: Segment | undefined): void {
    this.updatePort(known);
    this.pluggedPorts.set(known.port.id, known.port);
    if (segment) this.boundSegments.set(known.port.network_id, segment);
  }

  private extendPort(id: string, fields: PortExtras): void {
    this.portExtras.set(id, { ...this.portExtras.get(id), ...fields });
  }

  serveDhcp(own: KnownPort, subnets: readonly Subnet[], ports: Iterable<KnownPort>, dnsDomain?: string): void {
    // Neutron's DHCP agent ignores a network's domain.
    if (this.shared.serverKind !== "neutron") this.dnsDomains.set(own.port.network_id, dnsDomain);
    this.servicePorts.add(own.port.id);
    this.dhcpSubnets.set(own.port.network_id, subnets);
    for (const known of ports) {
      if (known.port.device_owner === DeviceOwner.FLOATING_IP) continue;
      this.updatePort(known);
      this.extendPort(known.port.id, { dns_assignment: known.port.dns_assignment });
    }
  }

  /** `local` are the router's ports that have a device on this node. */
  serveRouter(known: KnownRouter, local: readonly RouterPort[]): void {
    this.routers.push(known);
    for (const { port } of local) this.servicePorts.add(port.id);
    for (const one of portsOf(known)) {
      this.updatePort(one);
      this.extendPort(one.port.id, { address_scopes: one.port.address_scopes });
    }
    this.warn(...known.warnings);
  }

  addFdbEntry(networkId: string, mac: string, ips: readonly string[]): void {
    const entries = memo(this.fdb, networkId, () => new Map());
    const known = memo(entries, mac, () => new Set<string>());
    for (const ip of ips) known.add(ip);
  }

  /** Keeps a router, or a network's DHCP server, as it was last stored. */
  preserve(collection: "networks" | "routers", id: string, reason: string): void {
    this.preserved.push([collection, id]);
    this.warn(`${singularOf(collection)} ${id} is left as it stands: ${reason}`);
  }

  /** By the latest revision that any agent has. */
  isHaPortDown({ haPort }: KnownRouter): boolean {
    return haPort !== undefined && !this.ports.get(haPort.port.id)?.isActive;
  }

  isLocal(portId: string): boolean {
    return this.servicePorts.has(portId) || this.pluggedPorts.has(portId);
  }

  isPreserved(id: string): boolean {
    return this.preserved.some(([, other]) => other === id);
  }

  hasRouter(id: string): boolean {
    const isKept = this.stored.lookup("routers", id) && this.isPreserved(id);
    return Boolean(isKept) || this.routers.some(({ router }) => router.id === id);
  }

  /** The preserved routers that another agent made. */
  get foreignRouters(): string[] {
    return this.preserved
      .flatMap(([collection, id]) => (collection === "routers" && !this.stored.lookup("routers", id) ? id : []))
      .sort();
  }
}
