// An id follows from a name, and a MAC or tunnel key from the id. A running guest keeps the old ones.
import { familyOf } from "../../addresses/ip.ts";
import { opt } from "../../config/core-options.ts";
import { memo, once, same } from "../../util/collections.ts";
import { listSome, quote } from "../../util/text.ts";
import { deriveMac } from "../derive.ts";
import { outOfPlace } from "../identity.ts";
import type { Node } from "../node.ts";
import { labelOf } from "../registry.ts";
import { isGuestPort, type Network, nameOf, type Port } from "../resources.ts";

const SEGMENT = "provider:segmentation_id";
const OR_YES = "Or accept that with --yes.";

/** Finds the new port that a port which left has become: one with its name, its MAC or its address. */
function successorFinder(before: Node, after: Node): (old: Port) => Port | undefined {
  // A renamed network has no id in common with its former self.
  const networkKey = (id: string): string => (before.lookup("networks", id) && after.lookup("networks", id) ? id : "");
  const marksOf = ({ name, mac_address, fixed_ips, network_id, "binding:host_id": host }: Port): string[] => {
    const addresses = fixed_ips.map(({ ip_address }) => ip_address);
    // A SLAAC address changes with the MAC, so it tells nothing.
    const place = addresses.some((ip) => familyOf(ip) === 4) ? [] : [`on ${host}`];
    const onNetwork = [mac_address, ...addresses, ...place].map((mark) => `${networkKey(network_id)}/${mark}`);
    return name ? [`name ${name}`, ...onNetwork] : onNetwork;
  };
  const fresh = once(() => {
    const ports = after.cloud.ports.filter((port) => isGuestPort(port) && !before.lookup("ports", port.id));
    return new Map(ports.flatMap((port) => marksOf(port).map((mark) => [mark, port] as const)));
  });
  return (old) =>
    marksOf(old)
      .map((mark) => fresh().get(mark))
      .find(Boolean);
}

function checkPort(before: Node, after: Node, old: Port, port: Port): void {
  const label = labelOf("ports", old);
  const isNewMacDerived =
    port.mac_address !== old.mac_address && port.mac_address === deriveMac(after.option(opt.baseMac), `${port.id}/0`);
  if (!before.isLocal(old)) {
    if (isNewMacDerived && port.id !== old.id && old["binding:host_id"])
      after.warn(
        `${label} gets a new id and MAC. If its guest runs on ${old["binding:host_id"]}, write "id: ${old.id}" into the port`,
      );
    return;
  }
  const refuse = (field: string, message: string, cure: string): void =>
    after.refuse("ports", port, [field], message, `${cure} ${OR_YES}`);
  for (const { name: device, portId } of before.devicesOf(old)) {
    if (!after.isLocal(port)) continue;
    const isStillFound = after.devicesOf(port).some(({ name }) => name === device);
    const keepId = `write "id: ${old.id}" into the port`;
    if (!isStillFound && portId === old.name && portId !== old.id)
      refuse(
        "name",
        `the guest on ${device} is plugged in by the name ${quote(old.name)}, and would be cut off`,
        `Plug it in by id (ovs-vsctl set Interface ${device} external_ids:iface-id=${old.id}), and ${keepId}.`,
      );
    else if (port.id !== old.id && (!isStillFound || isNewMacDerived))
      refuse(
        "name",
        `${label} would lose its id ${old.id}, which would cut off the guest on ${device}`,
        `To rename it, ${keepId}. If this is another port, unplug the guest first.`,
      );
    else if (isNewMacDerived)
      refuse(
        "mac_address",
        `${label} would lose its MAC ${old.mac_address}, which would cut off the guest on ${device}`,
        `Write "mac_address: ${old.mac_address}" into the port.`,
      );
  }
}

/** `ports` are those that moved from the network that left to the new one. */
function checkNetwork(before: Node, after: Node, old: Network, network: Network, ports: readonly Port[]): void {
  const cidrsOf = (node: Node, { id }: Network): string[] => node.subnetsOf(id).map(({ cidr }) => cidr);
  const [had, has] = [cidrsOf(before, old), cidrsOf(after, network)];
  if (!same(had, has) && !had.some((cidr) => has.includes(cidr))) return;
  // A host with guests refuses, and keeps the old key. This one cannot see them, and must not part from it.
  const leavesPeers = network[SEGMENT] !== old[SEGMENT] && before.localNetworks.includes(old);
  const guests = ports.filter((port) =>
    before.isLocal(port) ? before.interfacesFor(port).length > 0 : leavesPeers && port["binding:host_id"] !== "",
  );
  if (guests.length === 0) return;
  const segment = network[SEGMENT] === old[SEGMENT] ? "" : ` and its segment ${old[SEGMENT]}`;
  after.refuse(
    "networks",
    network,
    ["name"],
    `${labelOf("networks", old)} would lose its id ${old.id}${segment}, under the guests ${listSome(guests.map(nameOf))}`,
    `To rename it, write "id: ${old.id}" into the network. ${OR_YES}`,
  );
}

/** Refuses an edit that gives a port or a network a new identity while a guest depends on the old one. */
export function checkRenames(before: Node, after: Node): void {
  const successorOf = successorFinder(before, after);
  const moves = new Map<string, { from: Network; to: Network; ports: Port[] }>();
  for (const old of outOfPlace(before.cloud.ports, after.cloud.ports).filter(isGuestPort)) {
    const port = after.lookup("ports", old.id) ?? successorOf(old);
    if (!port) continue;
    if (port.id !== old.id || port.name !== old.name || port.mac_address !== old.mac_address)
      checkPort(before, after, old, port);
    if (after.lookup("networks", old.network_id) || before.lookup("networks", port.network_id)) continue;
    const [from, to] = [before.get("networks", old.network_id), after.get("networks", port.network_id)];
    memo(moves, `${from.id}/${to.id}`, () => ({ from, to, ports: [] })).ports.push(old);
  }
  for (const { from, to, ports } of moves.values()) checkNetwork(before, after, from, to, ports);
}
