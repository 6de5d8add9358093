import {
  attach,
  chains,
  defaultRoutes,
  type HostObject,
  labelOf,
  type Node,
  part,
  partForEach,
  type Subnet,
  sysctls,
  unique,
  Wrap,
} from "nucleon/internal";
import { allowedLeases, dnsmasq } from "./dnsmasq.ts";
import { type DhcpServer, dhcpServers } from "./servers.ts";
import { gatewayOf, type HostResolver, hasExternalAccess, readHostResolver } from "./upstream.ts";

const CLIENT_PORT = { 4: 68, 6: 546 } as const;

/**
 * Fills in the UDP checksum of DHCP replies. The kernel datapath leaves it to offload, and some clients drop such
 * packets.
 */
function* checksumRules({ netns, subnets }: DhcpServer, owner: string): Iterable<HostObject> {
  for (const family of unique(subnets.map(({ ip_version }) => ip_version)))
    yield* chains({ netns, wrap: Wrap.DHCP, owner }, family, "mangle", {
      POSTROUTING: [`-p udp -m udp --dport ${CLIENT_PORT[family]} -j CHECKSUM --checksum-fill`],
    });
}

/**
 * The subnets for the namespace's default route, which DNS forwarding uses: those with external access first. Under
 * Neutron they keep the port's order, as with its agent.
 */
function gatewaysOf(node: Node, { port }: DhcpServer): Subnet[] {
  const subnets = port.fixed_ips.map(({ subnet_id }) => node.get("subnets", subnet_id));
  if (node.underNeutron) return subnets;
  const open = subnets.filter((subnet) => hasExternalAccess(node, subnet));
  return [...open.map((subnet) => ({ ...subnet, gateway_ip: gatewayOf(node, subnet) })), ...subnets];
}

function* dhcpNamespace(node: Node, server: DhcpServer, resolver: HostResolver): Iterable<HostObject> {
  const { netns, device, port } = server;
  const owner = labelOf("networks", server.network);
  yield { kind: "namespace", netns, owner };
  yield* sysctls(netns, {
    "net/ipv4/conf/all/promote_secondaries": 1,
    // Ignore router advertisements: its addresses are static, and a guest must not be able to add more.
    [`net/ipv6/conf/${device}/accept_ra`]: 0,
  });
  yield* attach(node, { netns, name: device, port });
  yield* defaultRoutes(node, netns, device, port, gatewaysOf(node, server));
  if (node.datapathType === "system") yield* checksumRules(server, owner);
  yield dnsmasq(node, server, resolver);
  yield allowedLeases(node, server);
}

const dhcpNamespaces = partForEach(({ netns }) => netns, dhcpNamespace);

const allServers = part((node: Node, _file: string | undefined, resolver: HostResolver) =>
  dhcpNamespaces(node, dhcpServers(node), resolver),
);

/** It is no part, so that every pass reads the host's resolv.conf, which no fact tells of. */
export function renderDhcp(node: Node): Iterable<HostObject> {
  if (dhcpServers(node).length === 0) return [];
  const resolver = readHostResolver();
  return allServers(node, resolver.file, resolver);
}
