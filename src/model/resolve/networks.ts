import { familyOf } from "../../addresses/ip.ts";
import { opt } from "../../config/core-options.ts";
import { deriveSegment } from "../derive.ts";
import type { DraftOf, Entry } from "../drafts.ts";
import { labelOf } from "../registry.ts";
import { isTunnelType, type Network, type NetworkType } from "../resources.ts";
import { type Fault, fault } from "../rules/fault.ts";
import { enforce } from "./faults.ts";
import type { Resolver } from "./resolver.ts";

const SEGMENT = "provider:segmentation_id";
const PHYSNET = "provider:physical_network";

export const MAX_SEGMENT: Partial<Record<NetworkType, number>> = {
  vlan: 4094,
  vxlan: 2 ** 24 - 1,
  geneve: 2 ** 24 - 1,
  gre: 2 ** 32 - 1,
};

/** Bytes that a tunnel adds over IPv4, as Neutron counts them. */
export const TUNNEL_OVERHEAD = { vxlan: 50, gre: 42, geneve: 50 } as const;

function defaultType({ options }: Resolver, draft: DraftOf<"networks">): NetworkType {
  if (draft[PHYSNET] !== null) return draft[SEGMENT] === null ? "flat" : "vlan";
  return options.config.get(opt.tunnelTypes)[0] ?? (draft[SEGMENT] === null ? "local" : "vxlan");
}

function defaultMtu({ cloud, options }: Resolver, type: NetworkType): number {
  const underlay = options.config.get(opt.physnetMtu);
  if (!isTunnelType(type)) return underlay;
  const endpoint = cloud.hosts.find((host) => host.local_ip)?.local_ip ?? options.config.get(opt.localIp) ?? "";
  return underlay - TUNNEL_OVERHEAD[type] - (familyOf(endpoint) === 6 ? 20 : 0);
}

/** The default is also the most that the underlay carries. A local network never leaves its node. */
function mtuFaults(resolver: Resolver, { mtu, "provider:network_type": type }: Network): Fault[] {
  const largest = defaultMtu(resolver, type);
  if (type === "local" || mtu <= largest) return [];
  const underlay = resolver.options.config.get(opt.physnetMtu);
  const message = `the MTU is more than the ${largest} that a ${type} network carries over an underlay of ${underlay}`;
  const hint = `Lower it, or set global_physnet_mtu to ${mtu + underlay - largest} if every NIC and switch on the way carries that.`;
  return [{ ...fault(["mtu"], message, hint), excess: mtu - largest }];
}

function checkProvider(resolver: Resolver, entry: Entry<"networks">, network: Network): void {
  const type = network["provider:network_type"];
  const segment = network[SEGMENT];
  const most = MAX_SEGMENT[type];
  const physical = type === "vlan" || type === "flat";
  if (physical && network[PHYSNET] === null)
    resolver.refuse(entry, [PHYSNET], `a ${type} network needs a physical network`, "Name one from bridge_mappings.");
  if (!physical && network[PHYSNET] !== null)
    resolver.refuse(
      entry,
      [PHYSNET],
      `a ${type} network has no physical network`,
      "Remove the field, or make the type vlan or flat.",
    );
  if (most === undefined) {
    if (segment !== null) resolver.refuse(entry, [SEGMENT], `a ${type} network has no segment`, "Remove the field.");
  } else if (segment === null)
    resolver.refuse(entry, [SEGMENT], `a ${type} network needs a segment`, `Give its VLAN id, from 1 to ${most}.`);
  else if (segment > most)
    resolver.refuse(entry, [SEGMENT], `${segment} is too large for ${type}`, `Use 1 to ${most}.`);
}

export function resolveNetworks(resolver: Resolver, entries: readonly Entry<"networks">[]): void {
  const segments = new Map<string, Network>();
  for (const entry of entries) {
    const { draft } = entry;
    const identity = resolver.identify("networks", entry);
    const type = draft["provider:network_type"] ?? defaultType(resolver, draft);
    const network: Network = {
      ...identity,
      admin_state_up: draft.admin_state_up,
      mtu: draft.mtu ?? defaultMtu(resolver, type),
      shared: draft.shared,
      port_security_enabled: draft.port_security_enabled,
      dns_domain: draft.dns_domain,
      "router:external": draft["router:external"],
      "provider:network_type": type,
      [PHYSNET]: draft[PHYSNET],
      [SEGMENT]: draft[SEGMENT] ?? (isTunnelType(type) ? deriveSegment(identity.id) : null),
    };
    checkProvider(resolver, entry, network);
    enforce(resolver, "networks", network, (one) => mtuFaults(resolver, one), entry);
    if (!resolver.add("networks", network, entry) || type === "local") continue;

    const segment = [type, network[SEGMENT], network[PHYSNET] && `on ${network[PHYSNET]}`].filter(Boolean).join(" ");
    const holder = segments.get(segment);
    if (holder)
      resolver.refuse(
        entry,
        [type === "flat" ? PHYSNET : SEGMENT],
        `${segment} is already used by ${labelOf("networks", holder)}`,
        "Give each network its own segment.",
      );
    else segments.set(segment, network);
  }
}
