import { opt } from "../../config/core-options.ts";
import { portOfNic } from "../../ovs-lib/switch-state.ts";
import { listSome } from "../../util/text.ts";
import { attachments } from "../attachments.ts";
import { outOfPlace } from "../identity.ts";
import type { Node } from "../node.ts";
import { labelOf } from "../registry.ts";
import { isGuestPort, type Network, nameOf, type Port } from "../resources.ts";
import { nicsOf, wireMtu } from "../underlay.ts";

const ETHERNET_MTU = 1500;
const MOST_GUESTS_NAMED = 50;

/** A guest learns the MTU with its lease, and nothing tells it of a change. */
export function warnOfLoweredMtus(before: Node, after: Node): void {
  // An attached namespace gets the new MTU at once.
  const follows = ({ id }: Port): boolean => (attachments.read(after.model)[id]?.type ?? "tap") !== "tap";
  for (const network of outOfPlace(after.cloud.networks, before.cloud.networks)) {
    const old = before.lookup("networks", network.id);
    if (!old || old.mtu <= network.mtu) continue;
    const ports = after
      .where("ports", "network_id", network.id)
      .filter((port) => isGuestPort(port) && before.lookup("ports", port.id));
    const here = ports.filter((port) => after.isLocal(port) && after.interfacesFor(port).length > 0 && !follows(port));
    // Under a server, each node knows only some of the others' ports.
    const away = ports.filter((port) => !after.model.serverDriven && !after.isLocal(port) && port["binding:host_id"]);
    const names = [...here.map(nameOf), ...away.map((port) => `${nameOf(port)} (on ${port["binding:host_id"]})`)];
    if (names.length > 0)
      after.warn(
        `the MTU of ${labelOf("networks", network)} falls from ${old.mtu} to ${network.mtu}. These guests lose large packets until they renew their lease or set it by hand: ${listSome(names, MOST_GUESTS_NAMED)}`,
      );
  }
}

function checkNics(node: Node, network: Network, nics: readonly string[]): void {
  const bytes = wireMtu(node, network);
  for (const nic of nics) {
    const mtu = node.facts.host.links.get(nic)?.mtu ?? bytes;
    if (mtu >= bytes) continue;
    const message = `an MTU of ${network.mtu} needs ${bytes} on ${nic}, which has ${mtu}: large packets would be lost`;
    const cure = `Run \`ip link set ${nic} mtu ${bytes}\`, or lower the network's mtu to ${network.mtu - bytes + mtu}.`;
    // Jumbo frames were asked for. A NIC below Ethernet's size, as in a VM, must not stop a first try with the defaults.
    if (bytes > ETHERNET_MTU) node.refuse("networks", network, ["mtu"], message, cure);
    else node.warn(`${labelOf("networks", network)}: ${message}. ${cure}`);
  }
}

/** `global_physnet_mtu` is only a claim. A new or raised MTU is also held against the NICs themselves. */
export function checkRaisedMtus(before: Node, after: Node): void {
  const raised = outOfPlace(after.cloud.networks, before.cloud.networks).filter(
    ({ id, mtu }) => mtu > (before.lookup("networks", id)?.mtu ?? 0),
  );
  const local = new Set(raised.length > 0 ? after.localNetworks : []);
  for (const network of raised) if (local.has(network)) checkNics(after, network, nicsOf(after, network));
}

/** A NIC that joins a bond must carry its networks too, or large packets would be lost only after a failover. */
export function checkNewMembers(node: Node): void {
  const bonded = [...node.option(opt.uplinks).values()].filter((nics) => nics.length > 1).flat();
  const joining = bonded.filter((nic) => !portOfNic(node.facts.switch, nic));
  for (const network of joining.length > 0 ? node.localNetworks : [])
    checkNics(
      node,
      network,
      nicsOf(node, network).filter((nic) => joining.includes(nic)),
    );
}
