// Each forwarding is one DNAT rule in the namespace that has its router's gateway, whatever the kind of router.
// The l3 plugin holds the floating IP there, does hairpin SNAT, and rejects the ports that no rule takes.
import {
  type ConnectionFilter,
  chains,
  derived,
  type FloatingIp,
  type HostObject,
  labelOf,
  type Node,
  PROTOCOL_NUMBERS,
  part,
  type Router,
  type RuleSetId,
  Wrap,
} from "nucleon/internal";
import {
  gatewayNamespaces,
  gatewayPortOf,
  inEachNamespace,
  type NamespaceInstance,
  serviceFloatingIpsOf,
  type VmPorts,
} from "../l3/index.ts";
import { describeRange, type PortRange, portRange } from "./ranges.ts";
import type { PortForwarding } from "./resources.ts";

/** The argument of `--to-destination`. */
function destinationOf(ip: string, external: PortRange, { first, last }: PortRange): string {
  if (first === last) return `${ip}:${first}`;
  if (first === external.first) return ip;
  // With a base after the slash, the kernel keeps the port's offset. Without one it takes any port of the range.
  return `${ip}:${first}-${last}/${external.first}`;
}

function* forward(set: RuleSetId, floating: string, forwarding: PortForwarding): Iterable<HostObject> {
  const { protocol, internal_ip_address: fixed, external_port_range, internal_port_range } = forwarding;
  const external = portRange(external_port_range);
  const ports = describeRange(external_port_range);
  const destination = destinationOf(fixed, external, portRange(internal_port_range));
  yield* chains(set, 4, "nat", {
    PREROUTING: [
      `-d ${floating}/32 -p ${protocol} -m ${protocol} --dport ${ports} -j DNAT --to-destination ${destination}`,
    ],
  });

  const inbound: ConnectionFilter = {
    family: 4,
    protocol: PROTOCOL_NUMBERS[protocol],
    destination: floating,
    destinationPorts: [external.first, external.last],
  };
  yield {
    kind: "connections",
    netns: set.netns,
    id: `${protocol} ${floating} port ${ports} to ${fixed} port ${describeRange(internal_port_range)}`,
    filters: [{ ...inbound, replySource: fixed }],
    // A VM that tried before the router held the address was routed outward, and has an entry without DNAT.
    displaces: [{ ...inbound, replySource: floating }],
  };
}

const forwardingsIn = inEachNamespace(function* (node: Node, { router, netns }: NamespaceInstance) {
  if (!gatewayPortOf(node, router)) return;
  const set = { netns, wrap: Wrap.L3, owner: labelOf("routers", router) };
  for (const { id, floating_ip_address } of serviceFloatingIpsOf(node, router))
    for (const forwarding of node.where("port_forwardings", "floatingip_id", id))
      yield* forward(set, floating_ip_address, forwarding);
});

const hasForwardings = derived((node: Node) => node.cloud.port_forwardings.length > 0);

export const renderForwardings = part(function* (node: Node) {
  if (hasForwardings(node)) yield* forwardingsIn(node, gatewayNamespaces(node));
});

/** The ports of a floating IP's fixed address that its router also forwards to. */
export const forwardedPortsOf = (node: Node, { port_id, fixed_ip_address, router_id }: FloatingIp): VmPorts[] =>
  (port_id ? node.where("port_forwardings", "internal_port_id", port_id) : [])
    .filter(
      ({ internal_ip_address, floatingip_id }) =>
        internal_ip_address === fixed_ip_address && node.lookup("floatingips", floatingip_id)?.router_id === router_id,
    )
    .map(({ protocol, internal_port_range }) => ({ protocol, ...portRange(internal_port_range) }));

export const forwardedAddressesOf = (node: Node, router: Router): string[] =>
  serviceFloatingIpsOf(node, router)
    .flatMap(({ id }) => node.where("port_forwardings", "floatingip_id", id))
    .map(({ internal_ip_address }) => internal_ip_address);
