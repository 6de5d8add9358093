// A distributed router translates a migrating guest's floating IPs on both hosts, each behind its own `fg-` MAC. The
// external network has to use the host where the guest runs, since conntrack's NAT must see both directions.
import {
  type Action,
  action,
  BROADCAST_MAC,
  DeviceOwner,
  deriveMac,
  type Flow,
  flow,
  IN_PORT,
  type Match,
  NETWORK_REGISTER,
  type Node,
  output,
  type Port,
  pushVlan,
  resubmit,
  Stage,
  setEthDst,
  setEthSrc,
  setField,
  setRegister,
  unique,
} from "nucleon/internal";
import { RARP } from "../firewall/index.ts";
import { placeOfFloatingIp, routesByFlows } from "../l3/index.ts";
import { isSwitched, uplinkOf } from "../net/index.ts";
import { type Resumption, Table } from "./resumed.ts";

/** A floating IP that this node translates, with its way to the external network. */
interface LocalFloatingIp {
  floating: string;
  fixed: string;
  /** The MAC of this node's `fg-` port. */
  mac: string;
  vlan: number;
  uplink: string;
  /** br-router's translation keeps no state, and so needs neither direction on a given host. */
  isStateless: boolean;
}

function floatingIpsHere(node: Node, port: Port): LocalFloatingIp[] {
  return node.where("floatingips", "port_id", port.id).flatMap((fip) => {
    const router = node.lookup("routers", fip.router_id);
    const network = node.get("networks", fip.floating_network_id);
    const gateway = node
      .where("ports", "device_owner", DeviceOwner.FIP_GATEWAY)
      .find((one) => one.network_id === network.id && node.isLocal(one));
    if (!router?.distributed || !gateway || !fip.fixed_ip_address || placeOfFloatingIp(node, fip) !== "here") return [];
    const uplink = isSwitched(node, network) && uplinkOf(node, network);
    if (!uplink) return [];
    return {
      floating: fip.floating_ip_address,
      fixed: fip.fixed_ip_address,
      mac: gateway.mac_address,
      vlan: node.localVlan(network),
      uplink,
      isStateless: routesByFlows(node, router),
    };
  });
}

/** Where the source relays to. Both hosts derive it, since under Neutron neither knows the other's `fg-` port. */
const relayMacOf = ({ id }: Port): string => deriveMac("fa:16:3d:00:00:00", `${id}/relay`);

/** Broadcasts a rewritten copy of an ARP or RARP frame on an external network. */
const broadcastCopy = (vlan: number, mac: string, rewrite: readonly Action[]): Action =>
  action(
    `clone(${[
      setEthSrc(mac),
      setEthDst(BROADCAST_MAC),
      setField("arp_sha", mac),
      ...rewrite,
      setRegister(NETWORK_REGISTER, vlan),
      resubmit(Stage.FLOOD),
    ].join(",")})`,
  );

const gratuitousArp = ({ floating, mac, vlan }: LocalFloatingIp): Action =>
  broadcastCopy(vlan, mac, [setField("arp_spa", floating), setField("arp_tpa", floating)]);

/** On the destination. Flows cannot originate a frame, so they make the announcements from the guest's own. */
export function* arrivingFloatingIps(node: Node, resumption: Resumption, port: Port): Iterable<Flow> {
  const all = floatingIpsHere(node, port);
  const vlan = node.localVlan(node.get("networks", port.network_id));
  const fromGuest: Match = { [NETWORK_REGISTER]: vlan, ethSrc: port.mac_address, ethDst: BROADCAST_MAC };
  for (const [arpSenderIp, own] of Map.groupBy(all, ({ fixed }) => fixed))
    yield flow(
      Table.MIGRATION_ANNOUNCE,
      1,
      { protocol: "arp", ...fromGuest, arpOp: 1, arpSenderIp },
      own.map(gratuitousArp),
    );

  const tracked = all.filter(({ isStateless }) => !isStateless);
  if (tracked.length === 0) return;
  const relayMac = relayMacOf(port);
  yield flow(
    Table.MIGRATION_ANNOUNCE,
    1,
    { ethType: RARP, ...fromGuest },
    unique(tracked.map((one) => broadcastCopy(one.vlan, relayMac, [setField("arp_tha", relayMac)]))),
  );
  for (const { floating, mac, vlan } of tracked) {
    const external = { [NETWORK_REGISTER]: vlan };
    yield* resumption.dropBefore(Stage.SWITCH, { protocol: "arp", ...external, ethSrc: mac, arpSenderIp: floating });
    yield flow(Stage.DELIVER, 50, { protocol: "ip", ...external, ethDst: relayMac, ipDst: floating }, [
      setEthDst(mac),
      resubmit(Stage.DELIVER),
    ]);
  }
}

/** On the source. Once the guest is heard from elsewhere, what still comes for its floating IPs is relayed untranslated. */
export function* leavingFloatingIps(node: Node, resumption: Resumption, port: Port): Iterable<Flow> {
  const tracked = floatingIpsHere(node, port).filter(({ isStateless }) => !isStateless);
  for (const { floating, mac, vlan, uplink } of tracked) {
    const inbound: Match = { protocol: "ip", [NETWORK_REGISTER]: vlan, ethDst: mac, ipDst: floating };
    const readdress = [setEthSrc(mac), setEthDst(relayMacOf(port))];
    yield* resumption.divertAfter(Stage.DELIVER, { ...inbound, vlan: "any" }, [...readdress, IN_PORT]);
    yield* resumption.divertAfter(Stage.DELIVER, { ...inbound, vlan: "none" }, [
      ...readdress,
      pushVlan(vlan),
      output(uplink),
    ]);
  }
}
