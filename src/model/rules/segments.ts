import { contains } from "../../addresses/ip.ts";
// Networks of several segments. One is routed when its subnets name their segments: each then lives on that one alone.
import { listSome } from "../../util/text.ts";
import { labelOf } from "../registry.ts";
import type { Named, Network, NetworkSegment, NetworkType, Route, Subnet } from "../resources.ts";
import { conflictFault, type Fault, fault } from "./fault.ts";
import type { Provider } from "./networks.ts";

/** A subnet of the model, or a row of the server's. */
type Segmented = { segment_id?: string | null };

export type SegmentFields = Pick<NetworkSegment, "network_type" | "physical_network" | "segmentation_id">;

export const MOST_SEGMENTS = 1024;

export const asProvider = (segment: SegmentFields): Provider => ({
  "provider:network_type": segment.network_type,
  "provider:physical_network": segment.physical_network,
  "provider:segmentation_id": segment.segmentation_id,
});

export const asSegment = (provider: Provider): SegmentFields => ({
  network_type: provider["provider:network_type"],
  physical_network: provider["provider:physical_network"],
  segmentation_id: provider["provider:segmentation_id"],
});

export const isRouted = (subnets: readonly Segmented[]): boolean => subnets.some(({ segment_id }) => segment_id);

/** Whether a subnet lives on another segment than the one that a node's view of its network has. */
export const isOffSegment = (
  network: Pick<Network, "segment_id">,
  { segment_id }: Pick<Subnet, "segment_id">,
): boolean => segment_id !== undefined && segment_id !== network.segment_id;

/** Whether two subnets of one network share a wire. */
export const areAdjacent = (a: Pick<Subnet, "segment_id">, b: Pick<Subnet, "segment_id">): boolean =>
  a.segment_id === b.segment_id;

type Routable = Segmented & Pick<Subnet, "cidr" | "ip_version" | "gateway_ip" | "host_routes">;

const toOtherSegments = (subnet: Routable, siblings: readonly Routable[]): Route[] =>
  siblings.flatMap(({ segment_id, ip_version, cidr }) =>
    subnet.gateway_ip && segment_id !== subnet.segment_id && ip_version === subnet.ip_version
      ? { destination: cidr, nexthop: subnet.gateway_ip }
      : [],
  );

/**
 * A subnet's host routes: those that were `asked` for, and those `implied` by the other segments' subnets, through its
 * gateway. They keep a guest with several NICs from reaching its own network by another one.
 */
export function hostRoutesOf(subnet: Routable, siblings: readonly Routable[]): Record<"asked" | "implied", Route[]> {
  const all = subnet.segment_id ? toOtherSegments(subnet, siblings) : [];
  const asked = subnet.host_routes.filter(
    ({ destination, nexthop }) => !all.some((one) => one.destination === destination && one.nexthop === nexthop),
  );
  return {
    asked,
    implied: all.filter((one) => !asked.some(({ destination }) => contains(destination, one.destination))),
  };
}

/** Only a physical network tells which hosts are on a segment. */
function* physicalFaults(path: Fault["path"], type: NetworkType, use: string): Iterable<Fault> {
  if (type !== "vlan" && type !== "flat")
    yield fault(path, `a ${type} segment cannot ${use}`, "Make the network and its segments vlan or flat.");
}

/** For a segment that joins `others` in a network. */
export function* siblingFaults(segment: SegmentFields, others: readonly SegmentFields[]): Iterable<Fault> {
  const [first] = others;
  if (!first) return;
  if (others.length >= MOST_SEGMENTS)
    yield fault([], `a network has at most ${MOST_SEGMENTS} segments`, "Use another network.");
  for (const type of new Set([first.network_type, segment.network_type]))
    yield* physicalFaults(["network_type"], type, "share a network with another");
}

/** `siblings` are the network's other subnets. */
export function* subnetSegmentFaults(
  network: Named,
  segment: (Named & Pick<NetworkSegment, "network_id" | "network_type">) | undefined,
  siblings: readonly Segmented[],
): Iterable<Fault> {
  const [path, label] = [["segment_id"], labelOf("networks", network)];
  if (siblings.some(({ segment_id }) => Boolean(segment_id) !== Boolean(segment)))
    yield fault(
      path,
      `only some subnets of ${label} name a segment`,
      "Give each of them a segment_id, or none.",
      "SubnetsNotAllAssociatedWithSegments",
    );
  if (segment && segment.network_id !== network.id)
    yield fault(
      path,
      `${labelOf("segments", segment)} is not of ${label}`,
      "Name one of that network's segments.",
      "NetworkIdsDontMatch",
    );
  else if (segment) yield* physicalFaults(path, segment.network_type, "have subnets of its own");
}

/** Where a port of a routed network stands. Segments are those that have subnets. */
export interface Standing {
  network: Named;
  /** Empty while the port is unbound. */
  host: string;
  /** The segments that the host is on. */
  reached: readonly Named[];
  /** The segments of the addresses that the port has, or asks for. */
  addressed: readonly Named[];
}

const labelsOf = (segments: readonly Named[]): string => listSome(segments.map((one) => labelOf("segments", one)));

/** A host's bridges carry one segment of a network, so a port can use no other. */
export function standingFaults({ network, host, reached, addressed }: Standing): Fault[] {
  const [path, label] = [["binding:host_id"], labelOf("networks", network)];
  if (addressed.length > 1) {
    const message = `its addresses lie on ${labelsOf(addressed)}`;
    return [fault(["fixed_ips"], message, "Take them from one segment.", "FixedIpsSubnetsNotOnSameSegment")];
  }
  if (host === "") return [];
  if (reached.length === 0) {
    const message = `host ${host} is on no segment of ${label} that has a subnet`;
    const hint = "Put the physical network of one into the host's bridge_mappings, or its physnets.";
    return [conflictFault(path, message, hint, "HostNotConnectedToAnySegment")];
  }
  if (reached.length > 1) {
    const message = `host ${host} is on several segments of ${label}: ${labelsOf(reached)}`;
    return [conflictFault(path, message, "Map only one of them on a host.", "HostConnectedToMultipleSegments")];
  }
  if (addressed.every(({ id }) => id === reached[0]?.id)) return [];
  const message = `its address lives on ${labelsOf(addressed)}, and host ${host} is on ${labelsOf(reached)}`;
  const hint = "Bind it to a host of that segment, or give it an address of this one.";
  return [conflictFault(path, message, hint, "HostNotCompatibleWithFixedIps")];
}

/** For the network of a router's port or of a floating IP. Their addresses could not follow a router to another host. */
export const routedUseFaults = (path: Fault["path"], network: Named, subnets: readonly Segmented[]): Fault[] =>
  isRouted(subnets)
    ? [
        fault(
          path,
          `${labelOf("networks", network)} is routed, so it takes no router and no floating IP: their addresses would work on one segment only`,
          "Use a network whose subnets name no segment.",
          "BadRequest",
        ),
      ]
    : [];
