// How br-int finds an HA router on one of its own hosts: at the local port, or beyond the uplink.
import {
  type Action,
  action,
  DeviceOwner,
  digest,
  type Flow,
  flow,
  hex,
  isUp,
  learnedCookie,
  NETWORK_REGISTER,
  type Node,
  opt,
  output,
  POP_VLAN,
  type Port,
  pushVlan,
  type Router,
  resubmit,
  Stage,
} from "nucleon/internal";
import { haDeviceOf } from "../l3/index.ts";
import { announcementsOf, isSwitched, uplinkOf } from "../net/index.ts";

/** How often an active router repeats its announcements. */
export const ANNOUNCE_SECONDS = 60;
const VLAN_PRESENT = 0x1000;

/** The cookies of the flows that say where a router was last heard, as a value and a mask. */
export const WHEREABOUTS = { prefix: learnedCookie("ha").slice(0, 12), mask: "0xffffffffff000000" };
const whereaboutsCookie = ({ id }: Router): string => WHEREABOUTS.prefix + digest(id).slice(0, 6);

function* portFlows(node: Node, router: Router, port: Port, device: string): Iterable<Flow> {
  const network = node.get("networks", port.network_id);
  const vlan = node.localVlan(network);
  const uplink = uplinkOf(node, network);
  const here = { [NETWORK_REGISTER]: vlan };
  // Until the router has been heard, try both ways. A standby has no route, and drops what it gets.
  const onward = uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : [];
  yield flow(Stage.BY_MAC, 20, { ...here, ethDst: port.mac_address }, [output(device), ...onward]);

  const learn = (...back: string[]): Action =>
    action(
      `learn(${[
        `table=${Stage.BY_MAC},hard_timeout=${2.5 * ANNOUNCE_SECONDS},priority=21,delete_learned,cookie=${whereaboutsCookie(router)}`,
        "NXM_NX_REG6[0..11],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[]",
        ...back,
      ].join(",")})`,
    );
  const setTag = (tci: number): string => `load:${hex(tci)}->NXM_OF_VLAN_TCI[]`;
  const back = "output:NXM_OF_IN_PORT[]";
  for (const announcement of announcementsOf(port)) {
    yield flow(Stage.OUTPUT, 4, { ...announcement, inPort: device }, [learn(back), resubmit(Stage.BY_MAC)]);
    if (uplink)
      yield flow(Stage.OUTPUT, 4, { ...announcement, ...here, inPort: uplink, vlan: "any" }, [
        learn(setTag(VLAN_PRESENT | vlan), back, setTag(0)),
        POP_VLAN,
        resubmit(Stage.BY_MAC),
      ]);
  }
}

/** The flows for a router's ports. */
export const whereaboutsFlows = (node: Node, router: Router): Flow[] =>
  node.where("ports", "device_id", router.id).flatMap((port) => {
    const device = haDeviceOf(node, port);
    const network = node.lookup("networks", port.network_id);
    const works = network && isSwitched(node, network) && isUp(port, network);
    return device && works && !isOnExternalBridge(node, port) ? [...portFlows(node, router, port, device)] : [];
  });

const isOnExternalBridge = (node: Node, { device_owner }: Port): boolean =>
  device_owner === DeviceOwner.ROUTER_GATEWAY && node.option(opt.externalBridge) !== undefined;
