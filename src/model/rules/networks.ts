import type { Family } from "../../addresses/ip.ts";
import { labelOf } from "../registry.ts";
import { isTunnelType, type Named, type Network, type NetworkType } from "../resources.ts";
import { conflictFault, type Fault, fault } from "./fault.ts";

const TYPE = "provider:network_type";
const PHYSNET = "provider:physical_network";
const SEGMENT = "provider:segmentation_id";

export type Provider = Pick<Network, typeof TYPE | typeof PHYSNET | typeof SEGMENT>;

export const MAX_SEGMENT: Partial<Record<NetworkType, number>> = {
  vlan: 4094,
  vxlan: 2 ** 24 - 1,
  geneve: 2 ** 24 - 1,
  gre: 2 ** 32 - 1,
};

/** The network that carries the tunnels and the physical networks. */
export interface Underlay {
  mtu: number;
  family: Family;
}

/** Bytes that a tunnel adds over IPv4, as Neutron counts them. */
const TUNNEL_OVERHEAD = { vxlan: 50, gre: 42, geneve: 50 } as const;

export const overheadOf = (type: NetworkType, family: Family): number =>
  isTunnelType(type) ? TUNNEL_OVERHEAD[type] + (family === 6 ? 20 : 0) : 0;

/** The default is also the most that the underlay carries. */
export const defaultMtu = (type: NetworkType, { mtu, family }: Underlay): number => mtu - overheadOf(type, family);

/** A local network never leaves its node, so any MTU will do. */
export function mtuFaults({ mtu, [TYPE]: type }: Pick<Network, "mtu" | typeof TYPE>, underlay: Underlay): Fault[] {
  const largest = defaultMtu(type, underlay);
  if (type === "local" || mtu <= largest) return [];
  const message = `the MTU is more than the ${largest} that a ${type} network carries over an underlay of ${underlay.mtu}`;
  const hint = `Lower it, or set global_physnet_mtu to ${mtu + underlay.mtu - largest} if every NIC and switch on the way carries that.`;
  return [{ ...fault(["mtu"], message, hint), excess: mtu - largest }];
}

/** For a network whose segment has been allocated. */
export function* providerFaults({ [TYPE]: type, [PHYSNET]: physnet, [SEGMENT]: segment }: Provider): Iterable<Fault> {
  const most = MAX_SEGMENT[type];
  const isPhysical = type === "vlan" || type === "flat";
  if (isPhysical && physnet === null)
    yield fault([PHYSNET], `a ${type} network needs a physical network`, "Name one from bridge_mappings.");
  if (!isPhysical && physnet !== null)
    yield fault(
      [PHYSNET],
      `a ${type} network has no physical network`,
      "Remove the field, or make the type vlan or flat.",
    );
  if (most === undefined) {
    if (segment !== null) yield fault([SEGMENT], `a ${type} network has no segment`, "Remove the field.");
  } else if (segment === null)
    yield fault([SEGMENT], `a ${type} network needs a segment`, `Give its VLAN id, from 1 to ${most}.`);
  else if (segment > most) yield fault([SEGMENT], `${segment} is too large for ${type}`, `Use 1 to ${most}.`);
}

/** "vlan 100 on physnet1". Two networks of one segment would be one broadcast domain. */
export const describeSegment = (provider: Provider): string =>
  [provider[TYPE], provider[SEGMENT], provider[PHYSNET] && `on ${provider[PHYSNET]}`].filter(Boolean).join(" ");

const IN_USE: Partial<Record<NetworkType, string>> = { flat: "FlatNetworkInUse", vlan: "VlanIdInUse" };

/** `holder` is another network of the same segment, if there is one. */
export function segmentFaults(provider: Provider, holder: Named | undefined): Fault[] {
  const type = provider[TYPE];
  if (!holder || type === "local") return [];
  const message = `${describeSegment(provider)} is already used by ${labelOf("networks", holder)}`;
  const code = IN_USE[type] ?? "TunnelIdInUse";
  return [conflictFault([type === "flat" ? PHYSNET : SEGMENT], message, "Give each network its own segment.", code)];
}

/** For the network of a router's gateway, or of a floating IP. */
export const externalFaults = (path: Fault["path"], network: Named & Pick<Network, "router:external">): Fault[] =>
  network["router:external"]
    ? []
    : [fault(path, `${labelOf("networks", network)} is not external`, "Set router:external on it.", "BadRequest")];
