import { familyOf, type HostObject, type Node, opt, ownershipOf, prefixOf } from "nucleon/internal";

type Conflict = [message: string, hint: string];

/** The NIC's address or default route, which would stop working once the NIC is enslaved to a bridge. */
function hostUseOf({ facts: { host } }: Node, device: string): string | undefined {
  const address = host.addresses.find((one) => one.device === device);
  if (address) return `the address ${address.cidr}`;
  return host.routes.some((route) => route.device === device && prefixOf(route.destination) === 0)
    ? "the default route"
    : undefined;
}

function conflictOf(node: Node, bridge: string, device: string): Conflict | undefined {
  const port = node.facts.switch.ports.get(device);
  const link = node.facts.host.links.get(device);
  if (port?.bridge === bridge) return undefined;
  if (port && ownershipOf(port) !== "created")
    return [`${device} is a port of ${port.bridge}`, `Take it off first: ovs-vsctl del-port ${device}`];
  if (!link) return [`this node has no device ${device}`, "`ip link` lists the devices."];
  if (link.master && !port)
    return [`${device} belongs to ${link.master}`, `Use ${link.master} as the uplink, or free the device.`];
  const leased = node.facts.host.addresses.find(
    (one) => one.device === device && one.dynamic && familyOf(one.cidr) === 4,
  );
  if (leased)
    return [
      `${device} has ${leased.cidr} from DHCP, whose client would stay behind`,
      `Give the NIC a fixed address, or have the system run its DHCP client on ${bridge}.`,
    ];
  const carried = node.context.handsOver?.(device) ? undefined : hostUseOf(node, device);
  return carried === undefined
    ? undefined
    : [
        `${device} carries ${carried}, which would stop working on ${bridge}`,
        "Use another NIC, or move its addresses and routes to the bridge with --confirm-timeout SECONDS.",
      ];
}

/** The NIC's MAC, for a bridge that takes over its addresses, so that the neighbours' ARP caches stay valid. */
export function inheritedMac(node: Node, bridge: string): string | undefined {
  const device = node.option(opt.uplinks).get(bridge);
  return device && node.context.handsOver?.(device) ? node.facts.host.links.get(device)?.mac : undefined;
}

/** The NICs of the physical bridges. */
export function* uplinks(node: Node): Iterable<HostObject> {
  for (const [bridge, device] of node.option(opt.uplinks)) {
    const conflict = node.facts.known ? conflictOf(node, bridge, device) : undefined;
    if (conflict) node.refuseOption(opt.uplinks, ...conflict);
    else {
      const port = node.facts.switch.ports.get(device);
      if (port?.error && !port.ofport) node.warn(`${bridge} has no uplink: ${port.error}`);
      yield { kind: "link", type: "existing", name: device };
      yield { kind: "switch-port", bridge, name: device, ownership: "shared" };
      if (node.context.handsOver?.(device)) yield { kind: "handover", device, bridge };
    }
  }
}
