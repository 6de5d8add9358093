// Finds the port that a user names, in the stored model or on the server, and says whether it may be plugged here.
import {
  attachments,
  invalidInput,
  isAttached,
  isGuestPatch,
  isGuestPort,
  isUp,
  labelOf,
  type Node,
  NucleonError,
  type Port,
  quote,
  type Store,
} from "nucleon/internal";
import { askAgent, type ServerPort } from "./agent-socket.ts";

export type FoundPort = ServerPort;

export const SERVER_WAIT_SECONDS = 60;

function storedPort(node: Node, port: Port): FoundPort {
  const network = node.get("networks", port.network_id);
  const host = node.isLocal(port) ? node.name : port["binding:host_id"];
  return { ...port, mtu: network.mtu, up: isUp(port, network), host, isBound: host !== "", isActive: true };
}

/** A guest's port. A node has only some of a server's ports, and names there need not be unique, so it asks. */
export async function findPort(
  node: Node,
  store: Store,
  name: string,
  seconds = SERVER_WAIT_SECONDS,
): Promise<FoundPort> {
  if (!node.runs("ovs"))
    throw new NucleonError(
      "in-use",
      "Neutron's own agent runs this node's switch",
      "Add ovs to the --agents of `rpc listen`.",
    );
  const port = node.model.serverDriven
    ? await askAgent(store, { action: "find", port: name }, seconds)
    : storedPort(node, node.requireNamed("ports", name));
  if (!port)
    throw new NucleonError("not-found", `the server has no port ${quote(name)}`, "`openstack port list` shows them.");
  if (isGuestPort(port)) return port;
  throw invalidInput(
    "NAME",
    `${labelOf("ports", port)} is not a guest's, but ${port.device_owner}`,
    "Add a port for the workload.",
  );
}

/** The id of the attached port that the name stands for, whatever has become of the port. */
export function attachedId(node: Node, name: string): string | undefined {
  const records = Object.entries(attachments.read(node.model));
  const named = records.filter(([id, { port }]) => (node.lookup("ports", id)?.name ?? port) === name);
  const ids = records.some(([id]) => id === name.toLowerCase()) ? [name.toLowerCase()] : named.map(([id]) => id);
  if (ids.length > 1)
    throw invalidInput("NAME", `more than one attached port is named ${quote(name)}`, `Use its id: ${ids.join(", ")}.`);
  return ids[0];
}

/** Whether `port attach` has to bind the port, which it does only on nucleon's server. */
export const needsBinding = (node: Node, port: FoundPort): boolean =>
  node.model.server === "nucleon" && (port.host === "" || (port.host === node.name && !port.isBound));

function howToBind(node: Node, port: FoundPort): string {
  const rebind = `openstack port set --host ${node.name} ${port.id}`;
  if (node.underNeutron) return `As an admin, run \`${rebind}\`.`;
  if (node.model.serverDriven) return `Detach it there. If that host is down, an admin can run \`${rebind}\`.`;
  return node.get("ports", port.id).source === "file"
    ? `Set its binding:host_id to ${node.name} in the cloud file, and apply that on every node.`
    : `Run \`nucleon port add ${port.name || port.id} --bind-host ${node.name}\` on every node that has it.`;
}

/** A port works on one host, or on two while it migrates, and the others send its traffic there. */
export function requireBoundHere(node: Node, port: FoundPort): void {
  if (needsBinding(node, port) || port.destination === node.name || (port.host === node.name && port.isBound)) return;
  const label = labelOf("ports", port);
  if (port.host === node.name)
    throw new NucleonError(
      "in-use",
      `the server could not bind ${label} to this host`,
      "Check that the node reaches its network.",
    );
  throw new NucleonError(
    "in-use",
    `${label} is bound to ${port.host ? `host ${quote(port.host)}` : "no host"}, and this is ${node.name}`,
    howToBind(node, port),
  );
}

/** The interface by which another program, such as libvirt, has plugged the port. */
export function foreignDevice(node: Node, { id }: Pick<FoundPort, "id">): string | undefined {
  const port = node.lookup("ports", id);
  const devices = port
    ? node.devicesOf(port)
    : [...node.facts.switch.ports.values()].filter((one) => one.portId?.toLowerCase() === id && !isGuestPatch(one));
  return devices.find((device) => !isAttached(device))?.name;
}
