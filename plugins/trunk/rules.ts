// The pure rules of trunks, for the file, the API and RPC alike.
import {
  type CloudReader,
  conflictFault,
  type Fault,
  fault,
  isGuestPort,
  labelOf,
  type Network,
  type Port,
} from "nucleon/internal";
import { SUBPORT_OWNER, type SubPort, subPortsOf, type Trunk, trunkCarrying, trunkOn } from "./resources.ts";

/** As it may be written: `inherit` stands for the VLAN of the port's network. */
type WrittenSubPort = Omit<SubPort, "segmentation_type"> & { segmentation_type: "vlan" | "inherit" };

const networkOf = (cloud: CloudReader, portId: string | undefined): Network | undefined =>
  cloud.lookup("networks", cloud.lookup("ports", portId)?.network_id);

/** An `inherit` that finds no VLAN stays, for the check. */
export function completeSubPort(subPort: WrittenSubPort, cloud: CloudReader): SubPort {
  const network = subPort.segmentation_type === "inherit" ? networkOf(cloud, subPort.port_id) : undefined;
  const vlan = network?.["provider:network_type"] === "vlan" && network["provider:segmentation_id"];
  return vlan ? { ...subPort, segmentation_type: "vlan", segmentation_id: vlan } : (subPort as SubPort);
}

/** A port is in one trunk only, and in one role. `self` is the trunk or the subport that asks. */
function* portUseFaults(self: Trunk | SubPort, cloud: CloudReader, codeIfService: string): Iterable<Fault> {
  const port = cloud.lookup("ports", self.port_id);
  const label = labelOf("ports", port ?? { id: self.port_id });
  const isOther = ({ id }: Trunk | SubPort): boolean => id !== self.id;
  const carrier = cloud.lookup("trunks", cloud.where("sub_ports", "port_id", self.port_id).find(isOther)?.trunk_id);
  const child = cloud.where("trunks", "port_id", self.port_id).find(isOther);
  const inUse = (role: string, code: string): Fault =>
    conflictFault(["port_id"], `${label} is ${role}`, "Name a guest's port that is in no trunk.", code);
  if (carrier) yield inUse(`a subport of ${labelOf("trunks", carrier)}`, "TrunkPortInUse");
  else if (child) yield inUse(`the parent of ${labelOf("trunks", child)}`, "ParentPortInUse");
  else if (port && !isGuestPort(port)) yield inUse(`a ${port.device_owner} port`, codeIfService);
}

export const trunkFaults = (trunk: Trunk, cloud: CloudReader): Iterable<Fault> =>
  portUseFaults(trunk, cloud, "ParentPortInUse");

function* mtuFaults({ port_id, trunk_id }: WrittenSubPort, cloud: CloudReader): Iterable<Fault> {
  const [own, parents] = [networkOf(cloud, port_id), networkOf(cloud, cloud.lookup("trunks", trunk_id)?.port_id)];
  if (own && parents && own.mtu > parents.mtu)
    yield conflictFault(
      ["port_id"],
      `the MTU of ${labelOf("networks", own)}, ${own.mtu}, is above the parent port's, ${parents.mtu}`,
      "The guest's NIC has the parent's MTU. Put the parent on the network with the largest one.",
      "SubPortMtuGreaterThanTrunkPortMtu",
    );
}

export function* subPortFaults(subPort: WrittenSubPort, cloud: CloudReader): Iterable<Fault> {
  const { id, trunk_id, segmentation_type: type, segmentation_id: vlan } = subPort;
  yield* mtuFaults(subPort, cloud);
  if (type === "inherit")
    yield fault(["segmentation_type"], "inherit needs a port on a VLAN network", "Give a segmentation_id instead.");
  else if (!vlan) yield fault(["segmentation_id"], "is required", "Give the VLAN that the guest tags with.");
  yield* portUseFaults(subPort as SubPort, cloud, "PortInUse");
  const twin = vlan && subPortsOf(cloud, { id: trunk_id }).find((one) => one.segmentation_id === vlan && one.id !== id);
  if (twin)
    yield conflictFault(
      ["segmentation_id"],
      `VLAN ${vlan} is taken by ${labelOf("ports", cloud.lookup("ports", twin.port_id) ?? { id: twin.port_id })}`,
      "Give each subport of a trunk its own VLAN.",
      "DuplicateSubPort",
    );
}

const boundLike = (parent: Port | undefined, device_owner: string): Partial<Port> => ({
  device_owner,
  "binding:host_id": parent?.["binding:host_id"] ?? "",
  "binding:profile": parent?.["binding:profile"],
});

/** A subport is bound wherever its parent is, and one that a command has taken out of its trunk is bound nowhere. */
function boundWithParent(port: Port, cloud: CloudReader): Port {
  const parent = cloud.lookup("ports", trunkCarrying(cloud, port.id)?.port_id);
  if (parent && isGuestPort(port) && !trunkOn(cloud, port.id)) return { ...port, ...boundLike(parent, SUBPORT_OWNER) };
  const hasLeft = port.source === "command" && port.device_owner === SUBPORT_OWNER;
  return hasLeft ? { ...port, ...boundLike(undefined, "") } : port;
}

/** A saved body's `trunk_details` only repeats its trunk. Without that trunk it stays, for the check. */
export function completePort(port: Port, cloud: CloudReader): Port {
  const bound = boundWithParent(port, cloud);
  return bound.trunk_details && trunkOn(cloud, port.id) ? { ...bound, trunk_details: undefined } : bound;
}

export function* parentFaults({ trunk_details: details }: Port): Iterable<Fault> {
  if (details)
    yield fault(
      ["trunk_details"],
      `names trunk ${details.trunk_id}, but no trunk has this port as its parent`,
      "Add the body of GET /v2.0/trunks, or remove the field.",
    );
}
