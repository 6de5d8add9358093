// The model is the same on every node, and there a network has the `provider:` fields of its first segment. A node's
// renderers see those of the segment that the node is on, so they need not know that there are others.
import { perDraft } from "./resolve/per-draft.ts";
import type { Cloud, Network, NetworkSegment } from "./resources.ts";
import { asProvider } from "./rules/segments.ts";

const localNetworks = perDraft<Network>();
const localClouds = perDraft<Cloud>();

function withLocalProviders(cloud: Cloud, isHere: (segment: NetworkSegment) => boolean): Cloud {
  const reached = Map.groupBy(cloud.segments.filter(isHere), ({ network_id }) => network_id);
  const addressed = new Set(cloud.subnets.map(({ segment_id }) => segment_id));
  const networks = cloud.networks.map((network) => {
    const segments = reached.get(network.id);
    const segment = segments?.find(({ id }) => addressed.has(id)) ?? segments?.[0];
    return segment
      ? localNetworks(network, [segment], () => ({ ...network, ...asProvider(segment), segment_id: segment.id }))
      : network;
  });
  return { ...cloud, networks };
}

/** The cloud as one host sees it. Without `hosts`, the segments name no other. */
export const onLocalSegments = (cloud: Cloud, host: string): Cloud =>
  cloud.segments.length === 0
    ? cloud
    : localClouds(cloud, [host], () =>
        withLocalProviders(cloud, ({ hosts }) => (cloud.hosts.length === 0 ? hosts.length > 0 : hosts.includes(host))),
      );
