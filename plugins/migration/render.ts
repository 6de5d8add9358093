// A migrating guest is wired on both of its hosts, and every node sends its unicast to both. So nothing has to change
// anywhere at the moment that it moves, except that its destination starts to deliver.
import {
  type Flow,
  flow,
  flows,
  isUp,
  NETWORK_REGISTER,
  type Network,
  type Node,
  output,
  ownerOf,
  POP_VLAN,
  type Port,
  part,
  pushVlan,
  resubmit,
  Stage,
} from "nucleon/internal";
import { isSwitched, uplinkOf } from "../net/index.ts";
import { arrivingFloatingIps, leavingFloatingIps } from "./floating-ips.ts";
import { migratingPorts, workingDevicesOf } from "./migrating.ts";
import { Resumption, Table } from "./resumed.ts";
import { subPortAnnouncements } from "./subports.ts";

/** The flows of either host, while the guest has an interface there. */
function* sharedFlows(node: Node, { mac_address: mac }: Port, network: Network): Iterable<Flow> {
  const vlan = node.localVlan(network);
  const uplink = uplinkOf(node, network);
  if (!uplink) return;
  // Only local senders' frames pass this stage, so the other host never sends its copy back.
  yield flow(Stage.SWITCH, 5, { [NETWORK_REGISTER]: vlan, ethDst: mac }, [
    pushVlan(vlan),
    output(uplink),
    POP_VLAN,
    resubmit(Stage.DELIVER),
  ]);
  // Do not learn the MAC behind the uplink, since that entry would outlast the migration.
  yield flow(Stage.OUTPUT, 4, { [NETWORK_REGISTER]: vlan, vlan: "any", ethSrc: mac }, [
    POP_VLAN,
    resubmit(Stage.BY_MAC),
  ]);
}

/**
 * Holds unicast back until the guest runs here. A paused VM's tap would queue it and replay it later, and conntrack
 * would see one direction of each new connection, and then take the rest for invalid.
 */
function* arrivalFlows(resumption: Resumption, port: Port, vlan: number, devices: readonly string[]): Iterable<Flow> {
  const mac = port.mac_address;
  for (const inPort of devices)
    yield resumption.learnFrom(
      Stage.SWITCH,
      { inPort, ethSrc: mac },
      [Table.MIGRATION_ANNOUNCE, Table.MIGRATION_SUBPORTS].map(resubmit),
    );
  yield* resumption.dropBefore(Stage.DELIVER, { [NETWORK_REGISTER]: vlan, ethDst: mac });
}

const migration = part(function* (node, port: Port) {
  const network = node.get("networks", port.network_id);
  if (!isUp(port, network) || !isSwitched(node, network)) return;
  const devices = workingDevicesOf(node, port);
  const vlan = node.localVlan(network);
  const resumption = new Resumption(node, port);
  const list = devices.length > 0 ? [...sharedFlows(node, port, network)] : [];
  if (node.isArriving(port)) {
    if (devices.length > 0) list.push(...arrivalFlows(resumption, port, vlan, devices));
    list.push(...arrivingFloatingIps(node, resumption, port), ...subPortAnnouncements(node, port));
  } else {
    const fromElsewhere = { [NETWORK_REGISTER]: vlan, vlan: "any", ethSrc: port.mac_address } as const;
    list.push(resumption.learnFrom(Stage.DELIVER, fromElsewhere), ...leavingFloatingIps(node, resumption, port));
  }
  yield flows(node.integrationBridge, ownerOf("ports", port), list);
});

export const renderMigrations = part(function* (node) {
  for (const port of migratingPorts(node)) yield* migration(node, port);
});
