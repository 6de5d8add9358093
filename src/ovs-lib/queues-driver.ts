// An uplink's queues are one QoS row of the type linux-htb, from which OVS makes the classes on each of its NICs.
import { blamed, oneOf } from "../engine/blame.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { change } from "../model/change.ts";
import { indexBy, same } from "../util/collections.ts";
import type { QueueObject, ShapedPort } from "./objects.ts";
import { deleteQos, isNeutronQos, type QosRows, queuesOf, readQosRows, selectRows } from "./qos-rows.ts";
import { addFilters, clearFilters, filtersFor, readFilters } from "./queue-filters.ts";
import { insertRow, MARK, type Operation, ownershipOf, type Row } from "./rows.ts";

const PORT = "external_ids:port";
const [MIN_RATE, MAX_RATE] = ["other_config:min-rate", "other_config:max-rate"];

/** HTB shares what is spare in proportion to the classes' rates, and counts none as higher than this. */
const FULL_SHARE_KBPS = 16_000;

type Queue = Pick<QueueObject, "id" | "kbps">;

/**
 * Queue 0 has all other traffic. Without a row, OVS makes its class anew at each change of the switch, which drops what
 * waits there. Without a rate, one busy guest would take nearly all that is spare.
 */
const defaultQueue = (spareKbps: number): Queue => ({ id: 0, kbps: Math.min(Math.max(spareKbps, 0), FULL_SHARE_KBPS) });

const bitsOf = (kbps: number): string => String(kbps * 1000);

/** For comparing and for diffs: "max-rate=10000000 1:min-rate=2000000". */
const settingsOf = (most: unknown, queues: readonly (readonly [id: number, least: unknown])[]): string =>
  [`max-rate=${most}`, ...queues.toSorted(([a], [b]) => a - b).map(([id, least]) => `${id}:min-rate=${least}`)].join(
    " ",
  );

function liveSettings(row: Row, { queues }: QosRows): string {
  const byUuid = indexBy(queues, ({ uuid }) => uuid);
  return settingsOf(
    row.fields[MAX_RATE],
    queuesOf(row).map(([id, uuid]) => [id, byUuid.get(uuid)?.fields[MIN_RATE]]),
  );
}

function insertQos({ name, kbps }: ShapedPort, queues: readonly Queue[]): Operation[] {
  const mark = { [MARK]: "created" };
  const references = queues.map(({ id }) => [id, ["named-uuid", `queue${id}`]]);
  const fields = { ...mark, type: "linux-htb", [PORT]: name, [MAX_RATE]: bitsOf(kbps) };
  return [
    ...queues.map((queue) => insertRow("Queue", `queue${queue.id}`, { ...mark, [MIN_RATE]: bitsOf(queue.kbps) })),
    insertRow("QoS", "qos", fields, { queues: ["map", references] }),
    { op: "update", table: "Port", where: [["name", "==", name]], row: { qos: ["named-uuid", "qos"] } },
  ];
}

/** `inUse` is the QoS row that the port has now. */
async function planUplink(context: PlanContext, queues: QueueObject[], rows: QosRows, inUse?: Row): Promise<Step[]> {
  const { ovs, exec } = context.host;
  const { uplink } = queues[0] as QueueObject;
  const { name, kbps, needsFilters } = uplink;
  if (inUse && !ownershipOf(inUse) && !isNeutronQos(inUse)) {
    context.warn(`no minimum bandwidth is enforced on ${name}, which has another program's QoS`);
    return [];
  }
  const promised = queues.reduce((sum, queue) => sum + queue.kbps, 0);
  if (promised > kbps)
    context.warn(`the minimum bandwidths on ${name} add up to ${promised} kbit/s, and it has ${kbps}`);

  const all = [defaultQueue(kbps - promised), ...queues];
  const before = inUse && ownershipOf(inUse) ? liveSettings(inUse, rows) : undefined;
  const after = settingsOf(
    bitsOf(kbps),
    all.map((queue) => [queue.id, bitsOf(queue.kbps)]),
  );
  const changes = before === after ? [] : [change("queues", name, before, after)];
  const nics = needsFilters ? uplink.nics.filter((nic) => context.facts.host.links.has(nic)) : [];
  const wanted = filtersFor(queues);
  for (const nic of nics) {
    const found = await readFilters(exec, nic);
    if (!same(found, wanted))
      changes.push(change("queue-filters", nic, found.join("; ") || undefined, wanted.join("; ")));
  }
  if (changes.length === 0) return [];

  const old = rows.qos.filter((row) => ownershipOf(row) && row.fields[PORT] === name);
  const run = async (): Promise<void> => {
    for (const nic of nics) await clearFilters(exec, nic);
    const [inserts, deletes] = [insertQos(uplink, all), old.flatMap(deleteQos)];
    // Filters that went by themselves may have gone with the qdisc. OVS makes a new one only for a port that had no QoS.
    for (const step of before === after ? [deletes, inserts] : [[...inserts, ...deletes]]) await ovs.transact([step]);
    for (const nic of nics) await addFilters(exec, nic, queues);
  };
  const askedBy = oneOf(queues);
  const blaming = (): Promise<void> =>
    run().catch((error: unknown) => {
      throw blamed(error, askedBy);
    });
  return [{ phase: "sets", changes, askedBy, needs: nics.length > 0 ? ["tc"] : [], run: blaming }];
}

const removal = ({ host: { ovs } }: PlanContext, rows: QosRows, stale: readonly Row[]): Step => ({
  phase: "prune",
  changes: stale.map((row) => change("queues", String(row.fields[PORT]), liveSettings(row, rows))),
  run: () => ovs.transact(stale.map(deleteQos)),
});

/** Whether a daemon's pass may trust that the queues are as the last one left them. */
function isUntouched({ delta, facts }: PlanContext, uplinks: readonly ShapedPort[]): boolean {
  if (!delta || delta.touches("queue")) return false;
  const { ports, links } = delta.hostChanges(facts);
  return !uplinks.some(({ name, nics }) => ports.includes(name) || nics.some((nic) => links.includes(nic)));
}

export async function planQueues(context: PlanContext): Promise<Step[]> {
  const { desired, ledger, host } = context;
  const record = ledger.section("queues");
  const byPort = Map.groupBy(desired.all("queue"), ({ uplink }) => uplink.name);
  const uplinks = [...byPort.values()].map(([queue]) => (queue as QueueObject).uplink);
  if ((byPort.size === 0 && !("used" in record)) || isUntouched(context, uplinks)) return [];
  record.used = true;

  const [rows, ports] = await Promise.all([readQosRows(host.ovs), selectRows(host.ovs, "Port", ["name", "qos"])]);
  const qosOf = (name: string): Row | undefined => {
    const uuid = ports.find(({ fields }) => fields.name === name)?.fields.qos;
    return rows.qos.find((row) => row.uuid === uuid);
  };
  // A port that is plugged in twice describes its queue twice.
  const distinct = (queues: QueueObject[]): QueueObject[] => [...new Map(queues.map((one) => [one.id, one])).values()];
  const steps = await Promise.all(
    [...byPort].map(([name, queues]) => planUplink(context, distinct(queues), rows, qosOf(name))),
  );
  const stale = rows.qos.filter((row) => ownershipOf(row) && !byPort.has(String(row.fields[PORT])));
  if (stale.length > 0) steps.push([removal(context, rows, stale)]);
  else if (byPort.size === 0) delete record.used;
  return steps.flat();
}

/** Neutron's agent makes its own queues, and would leave ours behind. */
export async function disownQueues(context: PlanContext): Promise<Step[]> {
  if (!("used" in context.ledger.section("queues"))) return [];
  const rows = await readQosRows(context.host.ovs);
  const ours = rows.qos.filter(ownershipOf);
  // OVS keeps the qdisc when a port goes from our row to Neutron's, and our filters with it.
  const nics = new Set(context.desired.all("queue").flatMap(({ uplink }) => (uplink.needsFilters ? uplink.nics : [])));
  const step = removal(context, rows, ours);
  const run = async (): Promise<void> => {
    for (const nic of nics) await clearFilters(context.host.exec, nic);
    await step.run();
  };
  return [{ ...step, run }];
}
