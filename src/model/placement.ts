import { derived, type Memo, PlainMemo } from "../incremental/derived.ts";
import { CloudIndex } from "./cloud-index.ts";
import { matchHost } from "./derive.ts";
import { onLocalSegments } from "./local-segments.ts";
import type { Model } from "./model.ts";
import {
  carriersOf,
  DeviceOwner,
  destinationOf,
  type Host,
  isCentralPort,
  isGuestPort,
  isRouterInterface,
  type Network,
  type Port,
  type Router,
} from "./resources.ts";

const SERVED_BY_ROUTERS: readonly string[] = [DeviceOwner.DHCP, DeviceOwner.ROUTER_INTERFACE];

const routesThrough = ({ routes }: Router, { fixed_ips }: Port): boolean =>
  routes.some(({ nexthop }) => fixed_ips.some(({ ip_address }) => ip_address === nexthop));

const selfOf = derived(({ cloud, name }: Placement) => cloud.hosts.find((host) => host.name === name));
const peersOf = derived(({ cloud, self }: Placement) => cloud.hosts.filter((host) => host !== self));

const hostsOfRouter = derived((node: Placement, router: Router): ReadonlySet<string> => {
  if (router.hosts) return new Set(router.hosts);
  if (node.alone || !router.distributed) return new Set(node.alone ? [node.name] : carriersOf(router));
  const hosts = new Set<string>();
  // Include the hosts of distributed routers that route through this one: a packet crosses them all on one host.
  const chain = new Set([router]);
  for (const one of chain) {
    if (node.needsL3Host(one)) for (const host of carriersOf(one)) hosts.add(host);
    for (const own of node.interfacesOf(one)) {
      for (const port of node.portsOn(own.network_id)) {
        if (isGuestPort(port) || SERVED_BY_ROUTERS.includes(port.device_owner))
          for (const host of node.hostsOfPort(port)) hosts.add(host);
        const neighbour = isRouterInterface(port) ? node.lookup("routers", port.device_id) : undefined;
        if (neighbour?.distributed && routesThrough(neighbour, own)) chain.add(neighbour);
      }
    }
  }
  return hosts;
});

const byGatewayNetwork = ({ external_gateway_info: gateway }: Router): string[] =>
  gateway ? [gateway.network_id] : [];

/** The hosts that have a distributed router with its gateway on the network. */
const hostsRoutingTo = derived(
  (node: Placement, networkId: string): ReadonlySet<string> =>
    new Set(
      node
        .routersWithGatewayOn(networkId)
        .flatMap((router) => (router.distributed ? [...node.hostsOfRouter(router)] : [])),
    ),
);

const allHosts = derived(({ name, peers }: Placement) => new Set([name, ...peers.map((peer) => peer.name)]));

const hostsWithPortsOn = derived((node: Placement, networkId: string): ReadonlySet<string> => {
  const hosts = new Set<string>();
  for (const port of node.portsOn(networkId)) {
    const { device_owner: owner, "binding:host_id": bound } = port;
    const router = owner === DeviceOwner.DISTRIBUTED_INTERFACE ? node.lookup("routers", port.device_id) : undefined;
    if (owner === DeviceOwner.FIP_GATEWAY && !hostsRoutingTo(node, networkId).has(bound)) continue;
    for (const host of router ? node.hostsOfRouter(router) : node.hostsOfPort(port)) hosts.add(host);
  }
  return hosts;
});

/** A host that lists its physical networks has no part in another, unless a port asks for it. */
function isOutOfReach(node: Placement, { id, "provider:physical_network": physnet }: Network): boolean {
  const isUnlisted = physnet !== null && node.self?.physnets?.includes(physnet) === false;
  return isUnlisted && !hostsWithPortsOn(node, id).has(node.name);
}

const isLocalNetwork = derived(
  (node: Placement, network: Network) =>
    network.hosts?.includes(node.name) ?? (node.hostsOfNetwork(network).has(node.name) && !isOutOfReach(node, network)),
);

const localNetworks = derived((node: Placement) => node.cloud.networks.filter((one) => isLocalNetwork(node, one)));

/** Where things live, as seen from one node. */
export class Placement extends CloudIndex {
  /** This node's name, as `hosts` spells it. */
  readonly name: string;
  /** There is no `hosts`, so this node does everything. */
  readonly alone: boolean;
  readonly #model: Model;
  readonly #memo: Memo = new PlainMemo(this);

  constructor(model: Model, hostName: string) {
    const name = matchHost(model.cloud.hosts, hostName)?.name ?? hostName;
    super(onLocalSegments(model.cloud, name));
    this.#model = model;
    this.name = name;
    this.alone = model.cloud.hosts.length === 0 && !model.serverDriven;
  }

  get model(): Model {
    return this.#model;
  }

  /** Keeps the results of `derived` functions. */
  get memo(): Memo {
    return this.#memo;
  }

  /** Its entry in `hosts`. */
  get self(): Host | undefined {
    return selfOf(this);
  }

  get peers(): readonly Host[] {
    return peersOf(this);
  }

  /** False when, under a server, the work of this agent of Neutron's is left to another program. */
  runs(agent: string): boolean {
    return this.model.agents?.includes(agent) ?? true;
  }

  /** The HA router with which the port fails over from host to host. */
  haRouterOf(port: Port): Router | undefined {
    const router = isCentralPort(port) ? this.lookup("routers", port.device_id) : undefined;
    return router?.ha ? router : undefined;
  }

  /** The hosts that have a device for the port: one, none while it is unbound, two while it migrates, or all of an HA router's. */
  hostsOfPort(port: Port): readonly string[] {
    const router = this.haRouterOf(port);
    return router
      ? carriersOf(router)
      : (port.ha_hosts ?? [port["binding:host_id"], destinationOf(port) ?? ""].filter(Boolean));
  }

  isLocal(port: Port): boolean {
    const router = this.haRouterOf(port);
    return router ? this.carries(router) : this.alone || port["binding:host_id"] === this.name || this.isArriving(port);
  }

  /** Whether the port's guest is migrating to this node. */
  isArriving(port: Port): boolean {
    return destinationOf(port) === this.name;
  }

  /** Whether a central router, or a distributed router's SNAT, is here. */
  carries(router: Router): boolean {
    return this.alone || carriersOf(router).includes(this.name);
  }

  /** Whether a distributed router needs its `l3` host. */
  needsL3Host(router: Router): boolean {
    return router.external_gateway_info !== null;
  }

  /**
   * A central router's own hosts. A distributed router is on every host with a VM, a DHCP server or a central router
   * behind it, and on its `l3` hosts if it needs them.
   */
  hostsOfRouter(router: Router): ReadonlySet<string> {
    return hostsOfRouter(this, router);
  }

  routersWithGatewayOn(networkId: string): readonly Router[] {
    return this.indexed("routers", byGatewayNetwork, networkId);
  }

  /** The hosts with a port on the network. Single commands do not tell what other nodes have, so their networks count as everywhere. */
  hostsOfNetwork(network: Network): ReadonlySet<string> {
    if (network.hosts) return new Set(network.hosts);
    return this.alone || network.source === "command" ? allHosts(this) : hostsWithPortsOn(this, network.id);
  }

  isLocalNetwork(network: Network): boolean {
    return isLocalNetwork(this, network);
  }

  get localNetworks(): readonly Network[] {
    return localNetworks(this);
  }
}
