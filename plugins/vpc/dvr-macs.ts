import { type FlowsObject, flow, flows, type Network, type Node, opt, resubmit } from "nucleon/internal";
import { BASE, Int, type Layout, Phys } from "../br/index.ts";
import { peerMacsOf } from "../dvr/index.ts";

/** The OUI, by which this pipeline recognizes a DVR MAC. */
export const ouiOf = (mac: string): string => mac.slice(0, 8);

export const anyDvrMac = (node: Node): string => `${ouiOf(node.option(opt.dvrBaseMac))}:00:00:00/ff:ff:ff:00:00:00`;

/** Matches for what other nodes have routed: the common prefix, and each DVR MAC that lies outside it. */
export const peerSources = (node: Node): string[] => [
  anyDvrMac(node),
  ...peerMacsOf(node).filter((mac) => ouiOf(mac) !== ouiOf(node.option(opt.dvrBaseMac))),
];

/**
 * Leads a physical bridge's traffic into its DVR tables, for routers in namespaces. This pipeline's base flows do not.
 */
export function* physicalDvrFlows(node: Node, layout: Layout, networks: readonly Network[]): Iterable<FlowsObject> {
  for (const { physnet, name, intPort, phyPort } of layout.physical) {
    if (!networks.some((network) => network["provider:physical_network"] === physnet)) continue;
    yield flows(name, BASE, [
      flow(Phys.CLASSIFY, 3, { inPort: phyPort }, [resubmit(Phys.DVR_PROCESS_VLAN)]),
      flow(Phys.DVR_PROCESS_VLAN, 0, {}, [resubmit(Phys.LOCAL_VLAN_TRANSLATION)]),
    ]);
    const fromPeer = (ethSrc: string) =>
      flow(Int.CLASSIFY, 4, { inPort: intPort, ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC)]);
    yield flows(layout.integration, BASE, peerMacsOf(node).map(fromPeer));
  }
}
