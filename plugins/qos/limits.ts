// The meters and flows on br-int that enforce a port's policy, and those of the addresses behind it.
import {
  type Action,
  action,
  type Flow,
  flow,
  flows,
  type HostObject,
  type Match,
  type MeterObject,
  NETWORK_REGISTER,
  type Network,
  type Node,
  ownerOf,
  type Port,
  resubmit,
  Stage,
  setField,
  unique,
} from "nucleon/internal";
import type { LimitedAddress } from "./addresses.ts";
import { queuesOf } from "./guarantees.ts";
import { type Bandwidth, bandwidthOf, type PacketRate, packetRateOf } from "./policies.ts";
import type { Direction, QosPolicy } from "./resources.ts";
import { ruleOf } from "./rules.ts";
import { LIMIT_TABLES } from "./tables.ts";

/** The range of our meter ids. Other programs number theirs from 1, and the smallest datapath has 65536. */
const METERS = { name: "meter", min: 0x8000, max: 0xffff };
const PRIORITY = 10;

/** Where a port's frames can be told from others as they enter br-int, and the table in which they go on. */
export interface Entry {
  table: number;
  priority: number;
  match: Match;
  next: number;
}

export const entryOfDevice = (inPort: string): Entry => ({
  table: Stage.QOS,
  priority: 10,
  match: { inPort },
  next: Stage.FROM_PORT,
});

export interface LimitedPort {
  port: Port;
  network: Network;
  entry: Entry;
  policy: QosPolicy | undefined;
  addresses: readonly LimitedAddress[];
}

interface Limit {
  /** What the meter's id stays with. */
  key: string;
  table: number;
  /** Narrows it to a part of the port's traffic. */
  only?: Match;
  rate: Bandwidth | PacketRate | undefined;
}

/** An address's limit comes first, so that its excess uses none of what the port's other addresses share. */
function limitsOf({ port, network, policy, addresses }: LimitedPort, direction: Direction): Limit[] {
  const tables = LIMIT_TABLES[direction];
  const key = `${port.id}/${direction}`;
  return [
    ...addresses.map(({ ip, policy: own }): Limit => {
      const only: Match = { protocol: "ip", [direction === "egress" ? "ipSrc" : "ipDst"]: ip };
      return { key: `${key}/${ip}`, table: tables.address, only, rate: bandwidthOf(own, direction, network.mtu) };
    }),
    { key: `${key}/packets`, table: tables.packets, rate: policy && packetRateOf(policy, direction) },
    { key, table: tables.bits, rate: policy && bandwidthOf(policy, direction, network.mtu) },
  ];
}

interface Metered {
  meters: MeterObject[];
  subroutines: Flow[];
  /** What takes a packet through them. */
  calls: Action[];
}

function metered(node: Node, limited: LimitedPort, direction: Direction, matches: readonly Match[]): Metered {
  const [meters, subroutines]: [MeterObject[], Flow[]] = [[], []];
  for (const { key, table, only, rate } of limitsOf(limited, direction)) {
    if (!rate) continue;
    const id = node.allocator.number(METERS, key);
    if (id === undefined) {
      const message = `this node already has ${METERS.max - METERS.min + 1} QoS limits`;
      node.refuse("ports", limited.port, [], message, "Spread the guests and routers over more nodes.");
      break;
    }
    meters.push({ kind: "meter", bridge: node.integrationBridge, id, ...rate });
    for (const match of matches)
      subroutines.push(flow(table, PRIORITY, { ...match, ...only }, [action(`meter:${id}`)]));
  }
  return { meters, subroutines, calls: unique(subroutines.map(({ table }) => table)).map(resubmit) };
}

function* egressFlows({ table, priority, match, next }: Entry, actions: Action[], dscp?: number): Iterable<Flow> {
  if (actions.length > 0) yield flow(table, priority, match, [...actions, resubmit(next)]);
  if (dscp === undefined) return;
  for (const protocol of ["ip", "ipv6"] as const)
    yield flow(table, priority + 1, { ...match, protocol }, [...actions, setField("ip_dscp", dscp), resubmit(next)]);
}

const macsOf = ({ mac_address, allowed_address_pairs }: Port): string[] =>
  unique([mac_address, ...allowed_address_pairs.flatMap((pair) => pair.mac_address ?? [])]);

export function* portQos(node: Node, limited: LimitedPort): Iterable<HostObject> {
  const { port, network, entry, policy } = limited;
  const macs = macsOf(port);
  const destinations = macs.map((ethDst): Match => ({ [NETWORK_REGISTER]: node.localVlan(network), ethDst }));
  const sent = metered(node, limited, "egress", [entry.match]);
  const received = metered(node, limited, "ingress", destinations);
  const queues = policy ? queuesOf(node, port, macs, policy) : [];
  const enqueue = queues.slice(0, 1).map(({ id }) => action(`set_queue:${id}`));
  const dscp = policy && ruleOf(policy.rules, "dscp_marking")?.dscp_mark;

  yield* [...sent.meters, ...received.meters, ...queues];
  yield flows(node.integrationBridge, ownerOf("ports", port), [
    ...sent.subroutines,
    ...egressFlows(entry, [...sent.calls, ...enqueue], dscp),
    ...received.subroutines,
    // This stage follows the security groups, so that what they drop uses none of a guest's bandwidth.
    ...(received.calls.length > 0 ? destinations : []).map((match) =>
      flow(Stage.QOS_TO_PORT, PRIORITY, match, [...received.calls, resubmit(Stage.OUTPUT)]),
    ),
  ]);
}
