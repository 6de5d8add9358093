import { destinationOf, isUp, type Node, type Port } from "nucleon/internal";
import { plugsOf } from "../net/index.ts";

const migratingOnly = (port: Port): string | never[] => (destinationOf(port) ? "migrating" : []);

/** The ports that are migrating to or from this node. */
export const migratingPorts = (node: Node): Port[] =>
  node.indexed("ports", migratingOnly, "migrating").filter((port) => node.isLocal(port));

/** The names of the interfaces by which the port's frames pass br-int. */
export const workingDevicesOf = (node: Node, port: Port): string[] =>
  plugsOf(node, port).flatMap(({ network, device }) => (device.ofport && isUp(port, network) ? device.name : []));
