// The pure rules of NDP proxies, for the file, the API and RPC alike.
import {
  type CloudReader,
  conflictFault,
  DeviceOwner,
  type Fault,
  type FixedIp,
  familyOf,
  fault,
  fixedAddressesOf,
  isGuestPort,
  isRouterInterface,
  labelOf,
  limitFaults,
  type Port,
  type Router,
} from "nucleon/internal";
import { describeScope, scopeOfPort } from "../address-scopes/index.ts";
import type { NdpProxy } from "./resources.ts";

/** Of one router. */
export const MOST_PROXIES = 1000;

const gatewayOf = (cloud: CloudReader, routerId: string): Port | undefined =>
  cloud.where("ports", "device_id", routerId).find(({ device_owner }) => device_owner === DeviceOwner.ROUTER_GATEWAY);

const interfaceOn = (cloud: CloudReader, routerId: string, { subnet_id }: FixedIp): Port | undefined =>
  cloud
    .where("ports", "device_id", routerId)
    .find((port) => isRouterInterface(port) && port.fixed_ips.some((ip) => ip.subnet_id === subnet_id));

const ipv6Of = ({ fixed_ips }: Port): FixedIp[] => fixed_ips.filter(({ ip_address }) => familyOf(ip_address) === 6);

/** Without an address, it takes the port's first IPv6 one that the router reaches. */
export function completeProxy(proxy: NdpProxy, cloud: CloudReader): NdpProxy {
  const port = proxy.ip_address ? undefined : cloud.lookup("ports", proxy.port_id);
  const reached = port && ipv6Of(port).find((ip) => interfaceOn(cloud, proxy.router_id, ip));
  return reached ? { ...proxy, ip_address: reached.ip_address } : proxy;
}

/** The router's interface that leads to the address. */
function interfaceFor({ router_id, ip_address }: NdpProxy, port: Port, cloud: CloudReader): Port | Fault {
  const label = labelOf("ports", port);
  const addresses = ipv6Of(port);
  const attach = "Give the router an interface on that subnet.";
  if (!isGuestPort(port))
    return fault(["port_id"], `${label} is a ${port.device_owner} port`, "Name a guest's port.", "BadRequest");
  if (!ip_address)
    return addresses.length === 0
      ? fault(["port_id"], `${label} has no IPv6 address`, "Give it one.", "BadRequest")
      : conflictFault(["port_id"], `the router is on no IPv6 subnet of ${label}`, attach, "PortUnreachableRouter");
  const address = addresses.find((ip) => ip.ip_address === ip_address);
  if (!address)
    return fault(["ip_address"], `is no IPv6 address of ${label}`, "Name one, or leave it out.", "InvalidAddress");
  return (
    interfaceOn(cloud, router_id, address) ??
    fault(["ip_address"], `the router is not on the subnet of ${ip_address}`, attach, "InvalidAddress")
  );
}

export function* proxyFaults(proxy: NdpProxy, cloud: CloudReader): Iterable<Fault> {
  const others = cloud.where("ndp_proxies", "router_id", proxy.router_id).filter(({ id }) => id !== proxy.id);
  const tooMany = `has more NDP proxies than the limit of ${MOST_PROXIES}`;
  yield* limitFaults(["router_id"], others.length + 1, MOST_PROXIES, tooMany, "Route a prefix to the router instead.");
  const twin = others.find(({ ip_address }) => ip_address && ip_address === proxy.ip_address);
  if (twin) {
    const message = `${proxy.ip_address} is already published by ${labelOf("ndp_proxies", twin)}`;
    yield conflictFault(["port_id"], message, "Keep one of the two.", "NeutronDbObjectDuplicateEntry");
  }
  const port = cloud.lookup("ports", proxy.port_id);
  const inside = port && interfaceFor(proxy, port, cloud);
  if (!inside) return;
  if ("code" in inside) return yield inside;
  const gateway = gatewayOf(cloud, proxy.router_id);
  if (!gateway) {
    const hint = "Give it one, or remove its NDP proxies first.";
    return yield conflictFault(["router_id"], "the router has no gateway", hint, "RouterGatewayInUseByNDPProxy");
  }
  const [inner, outer] = [scopeOfPort(cloud, inside, 6), scopeOfPort(cloud, gateway, 6)];
  if (inner !== outer)
    yield conflictFault(
      ["port_id"],
      `nothing is routed from ${describeScope(cloud, outer)} to ${proxy.ip_address} (${describeScope(cloud, inner)})`,
      "Take both subnets from pools of one IPv6 address scope.",
      "AddressScopeConflict",
    );
}

/** Only an address scope makes sure that no two routers on an external network answer for one address. */
export function* routerFaults(router: Pick<Router, "id" | "enable_ndp_proxy">, cloud: CloudReader): Iterable<Fault> {
  if (!router.enable_ndp_proxy) return;
  const gateway = gatewayOf(cloud, router.id);
  if (!gateway || fixedAddressesOf(gateway, 6).length === 0 || !scopeOfPort(cloud, gateway, 6))
    yield conflictFault(
      ["enable_ndp_proxy"],
      "needs a gateway with an IPv6 address in an address scope",
      "Take the external network's IPv6 subnet from a subnet pool that has an address scope.",
      "RouterGatewayNotValid",
    );
}
