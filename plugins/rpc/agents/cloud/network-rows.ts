import { type Port, unique } from "nucleon/internal";
import { carriedOver } from "./carry-over.ts";
import { type Draft, forEach } from "./draft.ts";
import { fdbRows } from "./fdb-ports.ts";
import { byNetwork, networkOf } from "./networks.ts";
import { type RowOf, resourceRow } from "./rows.ts";
import { portOf } from "./targets.ts";

const byTargetNetwork = ({ port }: RowOf<"target">): string | string[] => port?.network_id ?? [];

const networkIds = (draft: Draft): string[] =>
  unique([...draft.shared.networks.keys(), ...carriedOver(draft).networks.keys()]);

/** Each network, with its subnets and ports. What the server has described wins over what is carried over. */
export const networkRows = forEach(networkIds, function* (draft, id) {
  const described = networkOf(draft, id);
  const carried = carriedOver(draft).networks.get(id);
  const network = described.network ?? carried?.network;
  const subnets = new Map(described.subnets?.usable);
  for (const subnet of carried?.subnets ?? []) if (!subnets.has(subnet.id)) subnets.set(subnet.id, subnet);
  if (network) yield resourceRow("networks", network);
  for (const subnet of subnets.values()) yield resourceRow("subnets", subnet);
  yield* described.rows;

  const [ports, partial] = [new Map<string, Port>(), new Set<string>()];
  const named = [...draft.where("port", byNetwork, id), ...draft.where("target", byTargetNetwork, id)];
  for (const portId of unique(named.map((row) => row.id))) {
    const { port, rows, isPartial } = portOf(draft, portId);
    yield* rows;
    if (port?.network_id !== id) continue;
    ports.set(portId, port);
    if (isPartial) partial.add(portId);
  }
  for (const port of carried?.ports ?? []) if (!ports.has(port.id)) ports.set(port.id, port);
  for (const port of ports.values()) yield resourceRow("ports", port);
  if (network)
    yield* fdbRows(draft, { id, subnets, ports, partial }, Boolean(network.hosts?.includes(draft.context.host)));
});
