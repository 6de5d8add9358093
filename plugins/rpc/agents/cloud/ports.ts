import { contains, DeviceOwner, deriveId, indexBy, isEdgeOf, isRouterPort, type Port } from "nucleon/internal";
import { byAddress, portStub } from "../../wire/resources.ts";
import type { CloudBuilder } from "./builder.ts";
import { hostAt } from "./hosts.ts";
import { screenPort } from "./screening.ts";

/** Whether the port is one of a router's own, its HA port included. */
export const belongsToRouter = (port: Port): boolean => isRouterPort(port) || port.device_owner === DeviceOwner.HA_VRRP;

/** Blocks the ports of an earlier agent's router or DHCP server that has moved, since its addresses are now elsewhere. */
export function blockLeftoverPorts(cloud: CloudBuilder): void {
  const { agents, host } = cloud.context;
  for (const port of cloud.pluggedPorts.values()) {
    const isDhcp = port.device_owner === DeviceOwner.DHCP && agents.includes("dhcp");
    const isRouter = belongsToRouter(port) && agents.includes("l3") && !cloud.isPreserved(port.device_id);
    if (cloud.servicePorts.has(port.id) || !(isDhcp || isRouter)) continue;
    cloud.pluggedPorts.delete(port.id);
    // One that is stored as local is ours, and this pass deletes it.
    if (cloud.stored.lookup("ports", port.id)?.["binding:host_id"] === host) continue;
    const owner = isDhcp ? `DHCP for network ${port.network_id}` : `router ${port.device_id}`;
    cloud.warn(`port ${port.id} passes nothing: it is left over from ${owner}, which is no longer on this node`);
  }
}

function hostOf(cloud: CloudBuilder, port: Port): string {
  if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE) return "";
  if (cloud.isLocal(port.id)) return cloud.context.host;
  const entry = cloud.shared.population?.tables.get(port.network_id)?.entries.get(port.mac_address);
  return entry ? hostAt(cloud, entry.endpoint) : "";
}

function addPort(cloud: CloudBuilder, port: Port): void {
  if (!cloud.tables.networks.has(port.network_id)) return;
  const plugged = cloud.pluggedPorts.get(port.id);
  const merged = {
    ...port,
    "binding:host_id": hostOf(cloud, port),
    port_security_enabled: plugged?.port_security_enabled ?? false,
    security_groups: plugged?.security_groups,
    ...cloud.portExtras.get(port.id),
  };
  cloud.add("ports", [screenPort(merged, cloud.tables.subnets, cloud.faults.about("ports", port.id))]);
}

export function addPorts(cloud: CloudBuilder): void {
  for (const { port, warnings } of cloud.ports.values()) {
    addPort(cloud, port);
    if (cloud.dhcpSubnets.has(port.network_id) || cloud.pluggedPorts.has(port.id)) cloud.warn(...warnings);
  }
}

/** Adds a port that a router translates to, with just that address, unless an agent knows all of it. */
export function addTargetPort(cloud: CloudBuilder, target: Port): void {
  const present = cloud.tables.ports.get(target.id);
  if (!present) {
    cloud.partialPorts.add(target.id);
    addPort(cloud, target);
  } else if (cloud.partialPorts.has(target.id)) {
    const byIp = indexBy([...present.fixed_ips, ...target.fixed_ips], ({ ip_address }) => ip_address);
    const merged = { ...present, fixed_ips: [...byIp.values()].sort(byAddress) };
    cloud.add("ports", [screenPort(merged, cloud.tables.subnets, cloud.faults.about("ports", target.id))]);
  }
}

/**
 * Adds a stub port for each FDB entry whose MAC no port has, and gives partial ports their other addresses. A network
 * whose DHCP is served here gets no stubs: all of its ports are known, and a stub would get a lease.
 */
export function addFdbPorts(cloud: CloudBuilder): void {
  const ports = Map.groupBy(cloud.tables.ports.values(), ({ network_id }) => network_id);
  const subnets = Map.groupBy(cloud.tables.subnets.values(), ({ network_id }) => network_id);
  for (const [networkId, entries] of cloud.fdb) {
    if (cloud.dhcpSubnets.has(networkId)) continue;
    const byMac = new Map(ports.get(networkId)?.map((port) => [port.mac_address, port]));
    const taken = new Set(ports.get(networkId)?.flatMap(({ fixed_ips }) => fixed_ips.map((ip) => ip.ip_address)));
    for (const [mac, ips] of entries) {
      const present = byMac.get(mac);
      if (present && !cloud.partialPorts.has(present.id)) continue;
      const fixed_ips = [...ips].sort().flatMap((ip_address) => {
        const subnet = subnets.get(networkId)?.find(({ cidr }) => contains(cidr, ip_address));
        // An address pair may name the broadcast address, which is no neighbour.
        return subnet && !isEdgeOf(subnet.cidr, ip_address) && !taken.has(ip_address)
          ? [{ subnet_id: subnet.id, ip_address }]
          : [];
      });
      for (const { ip_address } of fixed_ips) taken.add(ip_address);
      if (present) cloud.add("ports", [{ ...present, fixed_ips: [...present.fixed_ips, ...fixed_ips] }]);
      else addPort(cloud, { ...portStub(deriveId("ports", networkId, mac), networkId, mac), fixed_ips });
    }
  }
}
