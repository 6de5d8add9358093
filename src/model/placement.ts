import { memo } from "../util/collections.ts";
import { CloudIndex } from "./cloud-index.ts";
import { matchHost } from "./derive.ts";
import type { Model } from "./model.ts";
import {
  carriersOf,
  DeviceOwner,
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

/** Where things live, as seen from one node. */
export class Placement extends CloudIndex {
  /** This node's name, as `hosts` spells it. */
  readonly name: string;
  /** Its entry in `hosts`. */
  readonly self: Host | undefined;
  readonly peers: readonly Host[];
  /** There is no `hosts`, so this node does everything. */
  readonly alone: boolean;
  private readonly hostSets = new Map<Network | Router, ReadonlySet<string>>();
  private local: Network[] | undefined;

  constructor(
    readonly model: Model,
    hostName: string,
  ) {
    super(model.cloud);
    this.self = matchHost(model.cloud.hosts, hostName);
    this.name = this.self?.name ?? hostName;
    this.peers = model.cloud.hosts.filter((host) => host !== this.self);
    this.alone = model.cloud.hosts.length === 0 && !model.serverDriven;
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

  /** The hosts that have a device for the port: one, none while it is unbound, or all of an HA router's. */
  hostsOfPort(port: Port): readonly string[] {
    const router = this.haRouterOf(port);
    return router ? carriersOf(router) : (port.ha_hosts ?? [port["binding:host_id"]].filter(Boolean));
  }

  isLocal(port: Port): boolean {
    const router = this.haRouterOf(port);
    return router ? this.carries(router) : this.alone || port["binding:host_id"] === this.name;
  }

  /** Whether a central router, or a distributed router's SNAT, is here. */
  carries(router: Router): boolean {
    return this.alone || carriersOf(router).includes(this.name);
  }

  /** Whether a distributed router needs its `l3` host. */
  protected needsL3Host(router: Router): boolean {
    return router.external_gateway_info !== null;
  }

  /**
   * A central router's own hosts. A distributed router is on every host with a VM, a DHCP server or a central router
   * behind it, and on its `l3` hosts if it needs them.
   */
  hostsOfRouter(router: Router): ReadonlySet<string> {
    return memo(this.hostSets, router, () => {
      if (router.hosts) return new Set(router.hosts);
      if (this.alone || !router.distributed) return new Set(this.alone ? [this.name] : carriersOf(router));
      const hosts = new Set<string>();
      // Include the hosts of distributed routers that route through this one: a packet crosses them all on one host.
      const chain = new Set([router]);
      for (const one of chain) {
        if (this.needsL3Host(one)) for (const host of carriersOf(one)) hosts.add(host);
        for (const own of this.interfacesOf(one)) {
          for (const port of this.portsOn(own.network_id)) {
            if (isGuestPort(port) || SERVED_BY_ROUTERS.includes(port.device_owner))
              for (const host of this.hostsOfPort(port)) hosts.add(host);
            const neighbour = isRouterInterface(port) ? this.lookup("routers", port.device_id) : undefined;
            if (neighbour?.distributed && routesThrough(neighbour, own)) chain.add(neighbour);
          }
        }
      }
      return hosts;
    });
  }

  /** Whether the host has a distributed router with its gateway on the network. */
  private routesTo(network: Network, host: string): boolean {
    return this.cloud.routers.some(
      (router) =>
        router.distributed &&
        router.external_gateway_info?.network_id === network.id &&
        this.hostsOfRouter(router).has(host),
    );
  }

  /** The hosts with a port on the network. Single commands do not tell what other nodes have, so their networks count as everywhere. */
  hostsOfNetwork(network: Network): ReadonlySet<string> {
    return memo(this.hostSets, network, () => {
      if (network.hosts) return new Set(network.hosts);
      if (this.alone || network.source === "command")
        return new Set([this.name, ...this.peers.map(({ name }) => name)]);
      const hosts = new Set<string>();
      for (const port of this.portsOn(network.id)) {
        const router =
          port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE ? this.lookup("routers", port.device_id) : undefined;
        if (port.device_owner === DeviceOwner.FIP_GATEWAY && !this.routesTo(network, port["binding:host_id"])) continue;
        for (const host of router ? this.hostsOfRouter(router) : this.hostsOfPort(port)) hosts.add(host);
      }
      return hosts;
    });
  }

  get localNetworks(): readonly Network[] {
    this.local ??= this.cloud.networks.filter((network) => this.hostsOfNetwork(network).has(this.name));
    return this.local;
  }
}
