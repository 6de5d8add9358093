// A router's floating IPs, and on which node each is translated.
import { type FloatingIp, Hook, type Node, type Router } from "nucleon/internal";
import { hasExternalAccess, reachesOutside } from "./modes.ts";

export type AssociatedFloatingIp = FloatingIp & { fixed_ip_address: string };

/** The floating IPs that translate one to one to a port's address. */
export const floatingIpsOf = (node: Node, router: Router): AssociatedFloatingIp[] =>
  node
    .where("floatingips", "router_id", router.id)
    .filter((fip): fip is AssociatedFloatingIp => fip.fixed_ip_address !== null);

/** The addresses of those of them that are not among `these`. */
export function otherFloatingIps(node: Node, router: Router, these: readonly FloatingIp[]): string[] {
  const known = new Set(these);
  return floatingIpsOf(node, router).flatMap((fip) => (known.has(fip) ? [] : fip.floating_ip_address));
}

/**
 * The floating IPs that have a router and no port. The gateway's namespace holds them and answers ping. It rejects
 * everything else, unless a feature that renders after `l3` and `dvr` adds a DNAT rule to its PREROUTING chain.
 */
export const serviceFloatingIpsOf = (node: Node, router: Router): FloatingIp[] =>
  node.where("floatingips", "router_id", router.id).filter(({ fixed_ip_address }) => fixed_ip_address === null);

/** A range of a VM's TCP or UDP ports. */
export interface VmPorts {
  protocol: "tcp" | "udp";
  first: number;
  last: number;
}

/**
 * The ports of a floating IP's fixed address that a feature DNATs to in the router's SNAT namespace. The VM's node sends
 * the replies from those ports back there. They would otherwise leave by the floating IP, from the wrong address.
 */
export const snatRepliesHook = new Hook<[AssociatedFloatingIp], VmPorts[]>();

/**
 * Where a distributed router's floating IP is translated: on this node, on another VM's node, or in the SNAT namespace.
 * The last also serves unbound ports, such as a virtual IP's, and VMs whose node has no external access.
 */
export function placeOfFloatingIp(node: Node, fip: FloatingIp): "here" | "elsewhere" | "snat" {
  const port = node.lookup("ports", fip.port_id);
  const host = port?.["binding:host_id"];
  const hasOwnWayOut = Boolean(host) && reachesOutside(node.lookup("hosts", host)?.agent_mode);
  // The floating IP of a guest that comes from a node without external access stays in the SNAT namespace until it has.
  if (port && node.isLocal(port))
    return hasExternalAccess(node) && (hasOwnWayOut || !node.isArriving(port)) ? "here" : "snat";
  return hasOwnWayOut ? "elsewhere" : "snat";
}

/** Whether the floating IP's guest is migrating to this node, which must not attract its traffic yet. */
export function isArrivingFloatingIp(node: Node, fip: FloatingIp): boolean {
  const port = node.lookup("ports", fip.port_id);
  return port !== undefined && node.isArriving(port);
}
