import { type Cloud, type CloudIndex, DeviceOwner, type FloatingIp, isRouterPort, type Port } from "nucleon/internal";
import type { KnownRouter } from "../../wire/routers.ts";
import type { CloudBuilder } from "./builder.ts";

type CarriedOver = Pick<Cloud, "routers" | "floatingips" | "ports" | "subnets" | "networks">;

const publicAddress = (fip: FloatingIp): string => `${fip.floating_network_id} ${fip.floating_ip_address}`;

/** What is stored of a router or of a network's DHCP server, less the floating IPs that a `described` router now has. */
function carriedOver(
  stored: CloudIndex,
  collection: "networks" | "routers",
  id: string,
  described: readonly KnownRouter[],
): CarriedOver {
  const taken = new Set(described.flatMap(({ floatingIps }) => floatingIps.map(({ fip }) => publicAddress(fip))));
  const floatingips = stored.where("floatingips", "router_id", id).filter((fip) => !taken.has(publicAddress(fip)));
  const router = stored.lookup("routers", id);
  // The external network of another agent's router is not known, so all floating IP gateway ports stay.
  const isItsGateway = ({ network_id }: Port): boolean =>
    !router || router.external_gateway_info?.network_id === network_id;
  const ports =
    collection === "networks"
      ? stored.portsOn(id)
      : [
          ...stored.where("ports", "device_id", id).filter(isRouterPort),
          ...stored.where("ports", "device_owner", DeviceOwner.FIP_GATEWAY).filter(isItsGateway),
          ...floatingips.flatMap(({ port_id }) => stored.lookup("ports", port_id) ?? []),
        ];
  const networkIds = [...new Set(ports.map(({ network_id }) => network_id))];
  return {
    routers: router ? [router] : [],
    floatingips,
    ports: ports.map((port) => ({
      ...port,
      "binding:host_id": port.device_owner.startsWith("network:") ? port["binding:host_id"] : "",
      security_groups: undefined,
      qos_policy_id: null,
    })),
    subnets: networkIds.flatMap((one) => stored.subnetsOf(one)),
    networks: networkIds.map((one) => ({ ...stored.get("networks", one), qos_policy_id: null })),
  };
}

/** Copies a preserved router or DHCP server from the stored model. What the server has described wins. */
export function carryOver(cloud: CloudBuilder, collection: "networks" | "routers", id: string): void {
  const { stored, tables } = cloud;
  const parts = carriedOver(stored, collection, id, cloud.routers);
  for (const kind of Object.keys(parts) as (keyof CarriedOver)[]) {
    const missing = parts[kind].filter((one) => !tables[kind].has(one.id));
    cloud.add(kind, missing);
  }
  const [router] = parts.routers;
  for (const { network_id } of router?.distributed ? stored.interfacesOf(router) : [])
    for (const { mac_address, fixed_ips } of stored.portsOn(network_id)) {
      const ips = fixed_ips.map(({ ip_address }) => ip_address);
      cloud.addFdbEntry(network_id, mac_address, ips);
    }
}
