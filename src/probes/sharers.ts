// Who else may answer for an address, by design.
import type { CloudIndex } from "../model/cloud-index.ts";
import { DeviceOwner, type FloatingIp, type Port, type Router } from "../model/resources.ts";
import type { Claim, Clouds } from "./objects.ts";

export const floatingGatewaysOn = (cloud: CloudIndex, networkId: string): Port[] =>
  cloud.where("ports", "device_owner", DeviceOwner.FIP_GATEWAY).filter((port) => port.network_id === networkId);

function sharersOfPort({ before, after }: Clouds, port: Port, ip: string): Port[] {
  // Nothing depends on an `fg-` port's address, so an edit may pass it from one host's to another's.
  if (port.device_owner === DeviceOwner.FIP_GATEWAY)
    return floatingGatewaysOn(before, port.network_id).filter(
      ({ id, fixed_ips }) => id !== port.id && fixed_ips.some(({ ip_address }) => ip_address === ip),
    );
  const isDistributed = [port, before.lookup("ports", port.id)].some(
    (one) => one?.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE,
  );
  return isDistributed || after.haRouterOf(port) ? [port] : [];
}

/** A distributed router's floating IP follows its guest, between the `fg-` ports and the router's gateway. */
function sharersOfFloatingIp({ before, after }: Clouds, fip: FloatingIp): Port[] {
  const router = after.lookup("routers", fip.router_id) as Router;
  const gateway = after.routerPorts(router, DeviceOwner.ROUTER_GATEWAY);
  const isDistributed = router.distributed || before.lookup("routers", router.id)?.distributed;
  // One that a command has just made cannot be on the move.
  const mayMove = fip.source === "file" || before.lookup("floatingips", fip.id);
  if (!isDistributed || !mayMove) return router.ha ? gateway : [];
  return [...gateway, ...[after, before].flatMap((cloud) => floatingGatewaysOn(cloud, fip.floating_network_id))];
}

/** The MACs that may answer for a claim from elsewhere. */
export function sharersOf(clouds: Clouds, { resource: { collection, id }, ip }: Claim): string[] {
  const ports =
    collection === "ports"
      ? sharersOfPort(clouds, clouds.after.get("ports", id), ip)
      : sharersOfFloatingIp(clouds, clouds.after.get("floatingips", id));
  return ports.map(({ mac_address }) => mac_address);
}
