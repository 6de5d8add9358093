import {
  bondNameOf,
  familyOf,
  isOurBond,
  type Node,
  opt,
  ownershipOf,
  type PortState,
  part,
  prefixOf,
  type SwitchPortObject,
} from "nucleon/internal";

type Conflict = [message: string, hint: string];

const byMember = ({ members }: PortState): string[] => members;

/** The port that a NIC is in: its own, or a bond. */
const portWith = (node: Node, nic: string): PortState | undefined => node.devices(byMember, nic)[0];

/** The NIC's address or default route, which would stop working once the NIC is enslaved to a bridge. */
function hostUseOf({ facts: { host } }: Node, device: string): string | undefined {
  const address = host.addresses.find((one) => one.device === device);
  if (address) return `the address ${address.cidr}`;
  return host.routes.some((route) => route.device === device && prefixOf(route.destination) === 0)
    ? "the default route"
    : undefined;
}

/** A setting that someone else gave a port, and that would be lost with its row. */
const foreignSettingOf = ({ fields }: PortState): string | undefined =>
  Object.keys(fields).find((field) =>
    /^(tag|trunks|vlan_mode|other_config:(?!lacp-)|external_ids:(?!nucleon))/.test(field),
  );

/** Why a port that nucleon did not make cannot give up its NIC. */
function foreignPortConflict(port: PortState, bridge: string, device: string, isBonded: boolean): Conflict | undefined {
  const takeOff = `ovs-vsctl del-port ${port.name}`;
  if (port.members.length > 1 && (isBonded || port.name !== device))
    return [
      `${port.name} on ${port.bridge} is a bond of ${port.members.toSorted().join(" and ")} that nucleon did not make`,
      `Name ${port.name} alone as the uplink to keep it as it is, or take it off first: ${takeOff}`,
    ];
  if (port.bridge !== bridge) return [`${device} is a port of ${port.bridge}`, `Take it off first: ${takeOff}`];
  const setting = isBonded ? foreignSettingOf(port) : undefined;
  return setting
    ? [`the port ${device} has ${setting}, which a bond would lose`, `Clear that, or run: ${takeOff}`]
    : undefined;
}

function conflictOf(node: Node, bridge: string, device: string, isBonded: boolean): Conflict | undefined {
  const named = node.facts.switch.ports.get(device);
  const port = portWith(node, device) ?? (named && !isOurBond(named) ? named : undefined);
  const link = node.facts.host.links.get(device);
  if (port && ownershipOf(port) !== "created") return foreignPortConflict(port, bridge, device, isBonded);
  if (port?.bridge === bridge) return undefined;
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

function nameClashOf({ facts }: Node, bridge: string): Conflict | undefined {
  const name = bondNameOf(bridge);
  const port = facts.switch.ports.get(name);
  return port && !isOurBond(port)
    ? [
        `the bond's name, ${name}, is taken by a port of ${port.bridge}`,
        `Take it off first: ovs-vsctl del-port ${name}`,
      ]
    : undefined;
}

/** The NIC's MAC, for a bridge that takes over its addresses, so that the neighbours' ARP caches stay valid. */
export function inheritedMac(node: Node, bridge: string): string | undefined {
  const { host, switch: state } = node.facts;
  const macs = (node.option(opt.uplinks).get(bridge) ?? [])
    .filter((device) => node.context.handsOver?.(device))
    .map((device) => host.links.get(device)?.mac);
  return macs.find((mac) => mac === state.bridges.get(bridge)?.fields["other_config:hwaddr"]) ?? macs[0];
}

function uplinkPort(node: Node, bridge: string, nics: readonly string[]): SwitchPortObject {
  const port = { kind: "switch-port", bridge, isUplink: true } as const;
  const isLacp = node.option(opt.bondModes).get(bridge) === "lacp";
  const lacp = isLacp ? { lacp: "active" } : undefined;
  // Fall back to active-backup, so that a switch that does not speak LACP yet does not cut the node off.
  const otherConfig = isLacp ? { "lacp-time": "fast", "lacp-fallback-ab": "true" } : undefined;
  // A NIC that is left alone goes on speaking LACP, without which the switch would suspend its port.
  if (nics.length === 1)
    return { ...port, name: nics[0] as string, ownership: "shared", portColumns: lacp, otherConfig };
  // No member is primary: one whose link returns may face a switch port that does not forward yet.
  const portColumns = { bond_mode: isLacp ? "balance-tcp" : "active-backup", ...lacp };
  return { ...port, name: bondNameOf(bridge), ownership: "ours", members: nics, portColumns, otherConfig };
}

function warnOfLostNics(node: Node, bridge: string, nics: readonly string[]): void {
  const errors = nics.flatMap((nic) => {
    const row = portWith(node, nic)?.interfaces.find(({ name }) => name === nic);
    return row?.error && !row.ofport ? row.error : [];
  });
  const loss = errors.length === nics.length ? "has no uplink" : "has lost a member of its bond";
  for (const error of errors) node.warn(`${bridge} ${loss}: ${error}`);
}

/** The NICs of the physical bridges. Several on one bridge are a bond. */
export const uplinks = part(function* (node) {
  for (const [bridge, nics] of node.option(opt.uplinks)) {
    const isBonded = nics.length > 1;
    const conflicts = node.facts.known
      ? [...nics.map((nic) => conflictOf(node, bridge, nic, isBonded)), isBonded && nameClashOf(node, bridge)]
      : [];
    for (const conflict of conflicts) if (conflict) node.refuseOption(opt.uplinks, ...conflict);
    if (conflicts.some(Boolean)) continue;
    warnOfLostNics(node, bridge, nics);
    for (const device of nics) {
      yield { kind: "link", type: "existing", name: device };
      if (node.context.handsOver?.(device)) yield { kind: "handover", device, bridge };
    }
    yield uplinkPort(node, bridge, nics);
  }
});
