import { type Cloud, type CloudIndex, DeviceOwner, type FloatingIp, isRouterPort, type Port } from "nucleon/internal";
import type { KnownRouter } from "../wire/routers.ts";

export type CarriedOver = Pick<Cloud, "routers" | "floatingips" | "ports" | "subnets" | "networks">;

const publicAddress = (fip: FloatingIp): string => `${fip.floating_network_id} ${fip.floating_ip_address}`;

/**
 * What was last stored of a router, or of a network's DHCP server, that the server does not describe. A floating IP that
 * one of the `described` routers now has is not among it.
 */
export function carriedOver(
  stored: CloudIndex,
  collection: "networks" | "routers",
  id: string,
  described: readonly KnownRouter[],
): CarriedOver {
  const taken = new Set(described.flatMap(({ floatingIps }) => floatingIps.map(({ fip }) => publicAddress(fip))));
  const floatingips = stored.where("floatingips", "router_id", id).filter((fip) => !taken.has(publicAddress(fip)));
  const router = stored.lookup("routers", id);
  // Which external network another agent's router uses is not known.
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
