import { derived, type Node, opt } from "nucleon/internal";
import { bridgeOptions } from "./options.ts";

export interface PhysicalBridge {
  physnet: string;
  name: string;
  /** `int-BRIDGE`, on br-int. */
  intPort: string;
  /** `phy-BRIDGE`, on the bridge itself. */
  phyPort: string;
}

export interface TunnelBridge {
  name: string;
  /** On br-int. */
  patchTun: string;
  /** On the bridge itself. */
  patchInt: string;
}

/** The node's bridges, and the ports between them. */
export interface Layout {
  integration: string;
  /** Only with `tunnel_types`. */
  tunnel?: TunnelBridge;
  physical: PhysicalBridge[];
}

/** A device name, truncated and given a hash when it is too long, as in Neutron. */
function linkName(prefix: string, bridge: string): string {
  if (prefix.length + bridge.length <= 15) return prefix + bridge;
  return (prefix + bridge).slice(0, 9) + Bun.CryptoHasher.hash("sha1", bridge, "hex").slice(0, 6);
}

export const layoutOf = derived(
  (node: Node): Layout => ({
    integration: node.integrationBridge,
    tunnel:
      node.option(opt.tunnelTypes).length === 0
        ? undefined
        : {
            name: node.option(opt.tunnelBridge),
            patchTun: node.option(opt.intPeerPatchPort),
            patchInt: node.option(opt.tunPeerPatchPort),
          },
    physical: [...node.option(opt.bridgeMappings)].map(([physnet, name]) => ({
      physnet,
      name,
      intPort: linkName("int-", name),
      phyPort: linkName("phy-", name),
    })),
  }),
);

/**
 * The MTU of the veths or internal ports between br-int and a physical bridge: at least that of each of its networks.
 */
export const interconnectMtu = (node: Node, { physnet }: PhysicalBridge): number =>
  node
    .where("networks", "provider:physical_network", physnet)
    .filter((network) => node.isLocalNetwork(network))
    .reduce((largest, { mtu }) => Math.max(largest, mtu), node.option(bridgeOptions.vethMtu));
