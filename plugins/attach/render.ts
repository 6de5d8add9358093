import {
  type Attachment,
  anyAddress,
  areAdjacent,
  attachments,
  contains,
  derived,
  familyOf,
  firewallDriverOf,
  type GuestInterface,
  type GuestRoute,
  type HostObject,
  hostCidr,
  hostRoutesOf,
  isAttached,
  isUp,
  labelOf,
  type Node,
  type Port,
  part,
  prefixOf,
  type Route,
  type Subnet,
} from "nucleon/internal";
import { dhcpPortOn, gatewayOf, serviceRoutes } from "../dhcp/index.ts";

export const ownerOf = (id: string, { port }: Pick<Attachment, "port">): string => labelOf("ports", { id, name: port });

/** The routes that DHCP would give for one of the port's subnets, with the default route last. */
const subnetRoutes = derived((node: Node, subnet: Subnet): Route[] => {
  const server = dhcpPortOn(node, subnet);
  const { asked, implied } = hostRoutesOf(subnet, subnet.segment_id ? node.subnetsOf(subnet.network_id) : []);
  const gateway = gatewayOf(node, subnet);
  return [
    ...(server ? serviceRoutes(node, server, subnet) : []),
    ...asked.filter(({ destination }) => prefixOf(destination) > 0),
    ...implied,
    ...(gateway ? [{ destination: anyAddress(subnet.ip_version), nexthop: gateway }] : []),
  ];
});

/** The first route to each destination counts, so the port's first subnet gives the default route. */
export function guestRoutes(node: Node, port: Port): GuestRoute[] {
  const own = port.fixed_ips.map(({ subnet_id }) => node.get("subnets", subnet_id));
  const neighbours = node
    .subnetsOf(port.network_id)
    .filter((subnet) => own.some((one) => one.ip_version === subnet.ip_version && areAdjacent(one, subnet)));
  const onLink = ["fe80::/10", ...neighbours.map(({ cidr }) => cidr)];
  const routes = new Map<string, GuestRoute>();
  const add = (route: GuestRoute): void => {
    if (!routes.has(route.destination) && !own.some(({ cidr }) => cidr === route.destination))
      routes.set(route.destination, route);
  };
  for (const { cidr } of neighbours) add({ destination: cidr });
  for (const { destination, nexthop } of own.flatMap((subnet) => subnetRoutes(node, subnet))) {
    // A workload that is the next hop itself, as a gateway is, needs no route to itself.
    if (routes.has(destination) || port.fixed_ips.some(({ ip_address }) => ip_address === nexthop)) continue;
    const isDirect = anyAddress(familyOf(nexthop)).startsWith(`${nexthop}/`);
    if (!isDirect && !onLink.some((cidr) => contains(cidr, nexthop))) add({ destination: hostCidr(nexthop) });
    add(isDirect ? { destination } : { destination, via: [nexthop] });
  }
  return [...routes.values()];
}

export function guestInterface(node: Node, port: Port, { addresses }: Attachment): GuestInterface {
  return {
    mac: port.mac_address,
    mtu: node.get("networks", port.network_id).mtu,
    cidrs: addresses ? node.cidrsOf(port) : [],
    routes: addresses ? guestRoutes(node, port) : [],
  };
}

/** Whether this rendering lets the port's attached interface into its network. */
export const isWired = (node: Node, port: Port): boolean =>
  node.isLocal(port) &&
  isUp(port, node.get("networks", port.network_id)) &&
  node.interfacesFor(port).length > 0 &&
  node.nicsFor(port).some((device) => isAttached(device) && device.ofport !== undefined);

const attachedPort = part(function* (node, portId: string, attachment: Attachment): Iterable<HostObject> {
  const bridge = node.bridgeFor(portId);
  const { port: _, ifname, addresses: __, ...workload } = attachment;
  const port = node.lookup("ports", portId);
  yield {
    kind: "vif",
    owner: ownerOf(portId, attachment),
    portId,
    bridge,
    isInFront: bridge !== node.integrationBridge,
    workload,
    ifname,
    hybrid: firewallDriverOf(node.config) === "iptables_hybrid",
    softwareChecksums: node.datapathType !== "system",
    guest: port && guestInterface(node, port, attachment),
    isWired: port !== undefined && isWired(node, port),
  };
  // Neutron's agent sees only interfaces with this key, should it take the node over.
  for (const { name, bridge } of port ? node.nicsFor(port).filter(isAttached) : [])
    yield {
      kind: "switch-port",
      bridge,
      name,
      ownership: "guest",
      externalIds: { "attached-mac": port?.mac_address ?? "" },
    };
});

export const renderAttachments = part(function* (node) {
  for (const [portId, attachment] of Object.entries(attachments.read(node.model)))
    yield* attachedPort(node, portId, attachment);
});
