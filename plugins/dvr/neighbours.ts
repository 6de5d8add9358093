import {
  addressOf,
  bitsOf,
  contains,
  familyOf,
  isRouterPort,
  memo,
  type NeighbourObject,
  type Node,
  type Port,
  prefixOf,
} from "nucleon/internal";

/**
 * Whether a port is bound. An unbound one, such as a virtual IP's reservation, never answers ARP. A router's port
 * counts wherever it is, since a distributed or an HA router's has no one host.
 */
const isBound = (node: Node, port: Port): boolean => node.alone || port["binding:host_id"] !== "" || isRouterPort(port);

/** The MACs that may hold each address of a network. */
function claimsOn(node: Node, networkId: string): Map<string, Set<string>> {
  const claims = new Map<string, Set<string>>();
  const ports = node.portsOn(networkId);
  for (const port of ports.filter((one) => isBound(node, one))) {
    for (const { ip_address } of port.fixed_ips) memo(claims, ip_address, () => new Set()).add(port.mac_address);
    for (const { ip_address: cidr, mac_address = port.mac_address } of port.allowed_address_pairs)
      if (prefixOf(cidr) === bitsOf(familyOf(cidr))) memo(claims, addressOf(cidr), () => new Set()).add(mac_address);
  }
  return claims;
}

/**
 * Permanent neighbour entries for an interface, since Neutron's nodes forward no ARP request from another node's
 * router. An address that several ports may hold is left to ARP.
 */
export function* knownNeighbours(node: Node, netns: string, device: string, own: Port): Iterable<NeighbourObject> {
  const cidrs = node.cidrsOf(own);
  for (const [ip, [mac, secondMac]] of claimsOn(node, own.network_id))
    if (
      mac &&
      !secondMac &&
      mac !== own.mac_address &&
      cidrs.some((cidr) => contains(cidr, ip) && addressOf(cidr) !== ip)
    )
      yield { kind: "neighbour", netns, device, ip, mac };
}
