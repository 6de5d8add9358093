// The QoS and Queue tables. They are read on demand and not replicated, since few nodes have rows there.
import type { OvsLib } from "./ovs-lib.ts";
import { byUuid, decodeRow, type Operation, type Row, type WireRow } from "./rows.ts";

const QUEUE_PREFIX = "queues:";

export interface QosRows {
  qos: Row[];
  queues: Row[];
}

/** A map's values that are references, as plain UUIDs. */
const withPlainReferences = ({ uuid, fields }: Row): Row => ({
  uuid,
  fields: Object.fromEntries(
    Object.entries(fields).map(([field, value]) => [field, Array.isArray(value) ? value[1] : value]),
  ),
});

export async function selectRows(ovs: OvsLib, table: string, columns: readonly string[]): Promise<Row[]> {
  const [result] = await ovs.query([{ op: "select", table, where: [], columns: ["_uuid", ...columns] }]);
  return (result?.rows ?? []).map((row: WireRow) => withPlainReferences(decodeRow(row)));
}

export async function readQosRows(ovs: OvsLib): Promise<QosRows> {
  const [qos, queues] = await Promise.all([
    selectRows(ovs, "QoS", ["type", "queues", "other_config", "external_ids"]),
    selectRows(ovs, "Queue", ["other_config", "external_ids"]),
  ]);
  return { qos, queues };
}

/** The UUIDs of a QoS row's queues, by their ids. */
export const queuesOf = ({ fields }: Row): [id: number, uuid: string][] =>
  Object.entries(fields).flatMap(([field, uuid]): [number, string][] =>
    field.startsWith(QUEUE_PREFIX) ? [[Number(field.slice(QUEUE_PREFIX.length)), String(uuid)]] : [],
  );

const deleteRow = (table: string, uuid: string): Operation => ({ op: "delete", table, where: byUuid(uuid) });
export const deleteQueue = (uuid: string): Operation => deleteRow("Queue", uuid);

/** Takes a QoS row off its ports, and deletes it with its queues. Nothing collects either when it is unused. */
export const deleteQos = (row: Row): Operation[] => [
  { op: "update", table: "Port", where: [["qos", "==", ["uuid", row.uuid]]], row: { qos: ["set", []] } },
  deleteRow("QoS", row.uuid),
  ...queuesOf(row).map(([, uuid]) => deleteQueue(uuid)),
];

const NEUTRON_RULES = ["bandwidth_limit", "minimum_bandwidth"];

/** Neutron's agent labels a row with its rule's type, but for a DPDK port's policer. */
export const isNeutronQos = ({ fields }: Row): boolean =>
  NEUTRON_RULES.includes(String(fields["external_ids:_type"])) ||
  (fields.type === "egress-policer" && "external_ids:id" in fields);

export const isNeutronQueue = ({ fields }: Row): boolean =>
  NEUTRON_RULES.includes(String(fields["external_ids:type"])) && "external_ids:queue-num" in fields;
