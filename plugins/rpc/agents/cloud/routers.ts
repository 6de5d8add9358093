import { type Attachments, contains, type Router } from "nucleon/internal";
import { type KnownFloatingIp, type KnownRouter, portsOf, type RouterSubnet } from "../../wire/routers.ts";
import type { CloudBuilder, Tables } from "./builder.ts";
import { addTargetPort } from "./ports.ts";
import { screenRoutes } from "./screening.ts";

/** A router's subnets that screening has left without addresses or without a gateway. */
interface BrokenSubnets {
  internal: RouterSubnet[];
  external: RouterSubnet[];
}

const externalSubnets = ({ gateway }: KnownRouter): RouterSubnet[] =>
  gateway ? [...gateway.subnets, ...gateway.otherSubnets] : [];

function attachmentsOf(known: KnownRouter, { ports, subnets }: Tables): Attachments {
  // The floating IP gateway port is the node's, and is in another namespace. The HA port routes nothing.
  const addresses = portsOf({ ...known, fipGateway: undefined, haPort: undefined }).flatMap(
    ({ port }) => ports.get(port.id)?.fixed_ips ?? [],
  );
  const ids = [...addresses.map(({ subnet_id }) => subnet_id), ...externalSubnets(known).map(({ id }) => id)];
  return {
    cidrs: ids.flatMap((id) => subnets.get(id)?.cidr ?? []),
    addresses: addresses.map(({ ip_address }) => ip_address),
    external: externalSubnets(known).flatMap(({ id }) => subnets.get(id) ?? []),
  };
}

function brokenSubnetsOf(known: KnownRouter, { tables: { subnets }, faults }: CloudBuilder): BrokenSubnets {
  const isBroken = ({ id, gateway_ip }: RouterSubnet): boolean =>
    faults.has("subnets", id) && (!subnets.has(id) || (gateway_ip !== null && !subnets.get(id)?.gateway_ip));
  return {
    internal: known.interfaces.flatMap((one) => one.subnets).filter(isBroken),
    external: externalSubnets(known).filter(isBroken),
  };
}

/** Why a floating IP can pass nothing, if it cannot. */
function floatingIpFault(
  { fip, withSnat }: KnownFloatingIp,
  { fipGatewayFault }: KnownRouter,
  { internal, external }: BrokenSubnets,
): string | undefined {
  const subnet =
    internal.find(({ cidr }) => fip.fixed_ip_address && contains(cidr, fip.fixed_ip_address)) ??
    external.find(({ cidr }) => contains(cidr, fip.floating_ip_address));
  if (subnet) return `subnet ${subnet.id} cannot be routed`;
  return withSnat ? undefined : fipGatewayFault;
}

function addFloatingIp(cloud: CloudBuilder, router: Router, floating: KnownFloatingIp, fault?: string): void {
  const { fip, target, host, withSnat } = floating;
  if (floating.listedUnder && router.host !== cloud.context.host) return;
  if (target) addTargetPort(cloud, target);
  const port = cloud.tables.ports.get(fip.port_id ?? "");
  if (router.distributed && !withSnat) {
    if (!port || host !== cloud.context.host) return;
    if (!cloud.context.agents.includes("ovs")) cloud.add("ports", [{ ...port, "binding:host_id": host }]);
    // Wait until the OVS agent has the port. Calling it local any sooner would wire the VM without its filters.
    else if (!cloud.isLocal(port.id)) return;
  }
  if (fault) {
    cloud.faults.about("floatingips", fip.id)(`it passes nothing: ${fault}`);
    return;
  }
  if (withSnat && port) cloud.noExternalHosts.add(port["binding:host_id"]);
  cloud.add("floatingips", [{ ...fip, port_id: port?.id ?? null }]);
}

/** What the state of its HA port changes in a router. Without that port it does not run here. */
function vrrpFieldsOf(known: KnownRouter, cloud: CloudBuilder): Partial<Router> {
  const { router, haPort } = known;
  if (!haPort || cloud.tables.ports.get(haPort.port.id)?.fixed_ips.length)
    return cloud.isHaPortDown(known) ? { ha_port_down: true } : {};
  cloud.faults.about("routers", router.id)("it is not started here: its HA port has no usable network or address");
  return { host: "", ha_vr_id: undefined };
}

/** Adds a router and its floating IPs, less what depends on a port or a subnet that screening has left out. */
export function addRouter(cloud: CloudBuilder, known: KnownRouter): void {
  const { tables, faults } = cloud;
  const router = { ...known.router, ...vrrpFieldsOf(known, cloud) };
  const gateway = tables.ports.get(known.gateway?.port.id ?? "");
  const info = router.external_gateway_info;
  tables.routers.set(router.id, {
    ...router,
    routes: screenRoutes(router.routes, attachmentsOf(known, tables), faults.about("routers", router.id)),
    external_gateway_info: info && gateway ? { ...info, external_fixed_ips: gateway.fixed_ips } : null,
  });
  const broken = brokenSubnetsOf(known, cloud);
  for (const { id } of broken.internal) faults.imply("routers", router.id, `subnet ${id} cannot be routed`);
  for (const floating of !info || gateway ? known.floatingIps : [])
    addFloatingIp(cloud, router, floating, floatingIpFault(floating, known, broken));
}
