// A network's own `provider:` fields are its first segment, and `segments` adds the others.
import { opt } from "../../config/core-options.ts";
import { indexBy, memo, same } from "../../util/collections.ts";
import { deriveId } from "../derive.ts";
import type { Drafts, Entry } from "../drafts.ts";
import type { Network, NetworkSegment, NetworkType } from "../resources.ts";
import type { Fault } from "../rules/fault.ts";
import { describeSegment, providerFaults, segmentFaults } from "../rules/networks.ts";
import { asProvider, asSegment, type SegmentFields, siblingFaults } from "../rules/segments.ts";
import { report } from "./faults.ts";
import type { Resolver } from "./resolver.ts";

type Written = Omit<SegmentFields, "network_type"> & { network_type?: NetworkType };

const completed = ({ network_type, physical_network, segmentation_id }: Written): SegmentFields => ({
  network_type: network_type ?? (segmentation_id === null ? "flat" : "vlan"),
  physical_network,
  segmentation_id,
});

/** The list that Neutron's body of such a network has in place of the `provider:` fields. */
const listedIn = ({ draft }: Entry<"networks">): SegmentFields[] =>
  (draft.segments ?? []).map((one) => completed(asSegment(one as Network)));

/** The networks, where one that leaves out its `provider:` fields has those of its first segment. */
export function withFirstSegments(resolver: Resolver, { networks, segments }: Drafts): Entry<"networks">[] {
  const firsts = indexBy(segments.toReversed(), ({ draft }) => draft.network_id);
  return networks.map((entry) => {
    const { draft } = entry;
    if (firsts.size === 0 && !draft.segments?.length) return entry;
    const [listed] = listedIn(entry);
    if (Object.values(asSegment(draft as Network)).some(Boolean)) {
      if (listed) resolver.refuse(entry, ["segments"], "stands beside provider: fields", "Give one or the other.");
      return entry;
    }
    const declared = firsts.get(draft.name) ?? firsts.get(draft.id ?? deriveId("networks", draft.name));
    const first = listed ?? (declared && completed(declared.draft));
    return first ? { ...entry, draft: { ...draft, ...asProvider(first) } } : entry;
  });
}

/** The hosts on each physical network. Without `hosts`, this node's own mappings tell. */
function hostsByPhysnet({ cloud, options }: Resolver): Map<string, string[]> {
  const alone = { name: options.host, physnets: [...options.config.get(opt.bridgeMappings).keys()] };
  const found = new Map<string, string[]>();
  for (const { name, physnets = [] } of cloud.hosts.length > 0 ? cloud.hosts : [alone])
    for (const physnet of physnets) memo(found, physnet, () => []).push(name);
  return found;
}

const withOwnPaths = (faults: Iterable<Fault>): Fault[] =>
  [...faults].map((fault) => ({ ...fault, path: fault.path.map((part) => String(part).replace("provider:", "")) }));

interface Candidate {
  entry: Pick<Entry<"segments">, "at" | "replaces">;
  segment: Omit<NetworkSegment, "hosts">;
}

function declaredSegments(resolver: Resolver, entries: readonly Entry<"segments">[]): Candidate[] {
  return entries.flatMap((entry) => {
    const network = resolver.find("networks", entry.draft.network_id, entry, ["network_id"]);
    if (!network) {
      resolver.reject("segments", entry);
      return [];
    }
    const fields = completed(entry.draft);
    const identity = resolver.identify("segments", entry, describeSegment(asProvider(fields)));
    return { entry, segment: { ...identity, network_id: network.id, ...fields } };
  });
}

/** A network's segments in order. Its own has its id and its name, unless a declared one says the same. */
function segmentsOf(resolver: Resolver, network: Network, declared: readonly Candidate[]): Candidate[] {
  const { id, name, source } = network;
  const { at } = resolver.placeOf("networks", network);
  const twinOf = (fields: SegmentFields): Candidate | undefined =>
    declared.find(({ segment }) => same(asProvider(segment), asProvider(fields)));
  const twin = twinOf(asSegment(network));
  const first: Candidate = twin
    ? { ...twin, entry: { ...twin.entry, replaces: [...(twin.entry.replaces ?? []), id] } }
    : { entry: { at }, segment: { id, name, source, network_id: id, ...asSegment(network), derived: true } };
  const listed = listedIn({ draft: resolver.draftOf(network) } as Entry<"networks">).flatMap((fields, index) => {
    const known = index === 0 ? [] : twinOf(fields);
    if (known) return known;
    const identity = { id: deriveId("segments", describeSegment(asProvider(fields))), name: "", source };
    const entry: Candidate["entry"] = { at: () => at(["segments", index]) };
    return { entry, segment: { ...identity, network_id: id, ...fields } };
  });
  return [first, ...listed, ...declared.filter((one) => one !== twin && !listed.includes(one))];
}

/** A network that has only its own segment, which no subnet names, gets no resource for it. */
export function resolveSegments(resolver: Resolver, drafts: Drafts): void {
  const declared = Map.groupBy(declaredSegments(resolver, drafts.segments), ({ segment }) => segment.network_id);
  const named = new Set(drafts.subnets.map(({ draft }) => draft.segment_id));
  const { networks } = resolver.cloud;
  const segmented = networks.filter(
    (one) => declared.has(one.id) || named.has(one.id) || named.has(one.name) || resolver.draftOf(one).segments,
  );
  if (segmented.length === 0) return;
  const hosts = hostsByPhysnet(resolver);
  const holders = indexBy(networks, describeSegment);
  for (const network of segmented) {
    const siblings: NetworkSegment[] = [];
    for (const { entry, segment: fields } of segmentsOf(resolver, network, declared.get(network.id) ?? [])) {
      const segment = { ...fields, hosts: hosts.get(fields.physical_network ?? "") ?? [] };
      if (!resolver.add("segments", segment, entry)) continue;
      const provider = asProvider(segment);
      const key = describeSegment(provider);
      // The first has been checked as its network.
      const faults =
        siblings.length > 0 ? [...providerFaults(provider), ...segmentFaults(provider, holders.get(key))] : [];
      report(resolver, entry, withOwnPaths([...faults, ...siblingFaults(segment, siblings)]));
      holders.set(key, network);
      siblings.push(segment);
    }
  }
}
