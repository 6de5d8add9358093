// Removes the limits that Neutron's OVS agent has left in the switch. It runs after the flows, when ours are in force.
import type { PlanContext, Step } from "../engine/plan.ts";
import { type Change, change } from "../model/change.ts";
import { deleteQos, deleteQueue, isNeutronQos, isNeutronQueue, queuesOf, readQosRows } from "./qos-rows.ts";
import { deleteMeter } from "./requests.ts";
import { cleared, describeFields, type Operation, updateRow } from "./rows.ts";
import type { PortState } from "./switch-state.ts";

const POLICING = ["ingress_policing_rate", "ingress_policing_burst"];
/** The key under which the agent notes the id of a port's meter. */
const METER_NOTE = /^other_config:[pb]ps_.+_(in|e)gress$/;

interface Leftover {
  change: Change;
  operations: Operation[];
  meters?: number[];
}

function leftOnPort(port: PortState): Leftover[] {
  const policing = cleared(port.interface, POLICING);
  const notes = Object.keys(port.fields).filter((field) => METER_NOTE.test(field));
  const found = describeFields({ ...policing, ...cleared(port, notes) }, { ...port.interface.fields, ...port.fields });
  if (!found) return [];
  return [
    {
      change: change("neutron-qos", `${port.bridge}/${port.name}`, found),
      operations: [
        ...updateRow("Interface", port.interface, policing),
        ...updateRow("Port", port, cleared(port, notes)),
      ],
      meters: notes.map((field) => Number(port.fields[field])).filter((id) => id > 0),
    },
  ];
}

async function leftInTables({ host }: PlanContext): Promise<Leftover[]> {
  const { qos, queues } = await readQosRows(host.ovs);
  const held = new Set(qos.flatMap(queuesOf).map(([, uuid]) => uuid));
  return [
    ...qos.filter(isNeutronQos).map((row) => ({
      change: change("neutron-qos", `QoS of ${row.fields["external_ids:id"]}`, String(row.fields.type)),
      operations: deleteQos(row),
    })),
    ...queues
      .filter((row) => isNeutronQueue(row) && !held.has(row.uuid))
      .map(({ uuid, fields }) => ({
        change: change("neutron-qos", `Queue of ${fields["external_ids:port"]}`, String(fields["external_ids:type"])),
        operations: [deleteQueue(uuid)],
      })),
  ];
}

export async function planNeutronQos(context: PlanContext): Promise<Step[]> {
  const { desired, delta, facts, host } = context;
  const [object] = desired.all("neutron-qos");
  // Only a running agent of Neutron's adds any, so a full comparison finds them all.
  if (!object || (delta && !delta.touches("neutron-qos"))) return [];
  const { bridge } = object;
  const vifs = [...facts.switch.ports.values()].filter((port) => port.bridge === bridge && port.portId !== undefined);
  const leftovers = [...vifs.flatMap(leftOnPort), ...(await leftInTables(context))];
  if (leftovers.length === 0) return [];

  const run = async (): Promise<void> => {
    // Their ids are random, so one may have become ours. The notes go last, since nothing else tells of the meters.
    const ours = new Set(desired.all("meter").flatMap((meter) => (meter.bridge === bridge ? meter.id : [])));
    for (const id of leftovers.flatMap(({ meters = [] }) => meters))
      if (!ours.has(id)) await host.ovs.request(bridge, deleteMeter(id));
    await host.ovs.transact(leftovers.map(({ operations }) => operations));
  };
  return [{ phase: "prune", changes: leftovers.map((one) => one.change), run }];
}
