// NORMAL floods a frame whose MAC it has not learned, past every filter. So a network with filters is switched here.
import {
  type Action,
  action,
  DROP,
  type Flow,
  flow,
  isGuestPort,
  isTunnelType,
  learnedCookie,
  NETWORK_REGISTER,
  type Network,
  type Node,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
  setRegister,
} from "nucleon";
import { layoutOf } from "../../br/index.ts";
import type { Guest } from "../guests.ts";
import { Fw } from "./layout.ts";

/** The number of the local port behind which a MAC was last seen. */
const SEEN_AT = "reg7";
const [BEYOND_UPLINK, NOT_SEEN] = [0, 0xffff];
/** For each network. A frame for a MAC beyond these is flooded, to the ports that have no port security. */
const MOST_LEARNED = 2048;

export const toGuest = ({ ofport }: Guest): Action => action(`output:${ofport}`);

function uplinkOf(node: Node, network: Network): string | undefined {
  const { tunnel, physical } = layoutOf(node);
  if (isTunnelType(network["provider:network_type"])) return tunnel?.patchTun;
  return physical.find(({ physnet }) => physnet === network["provider:physical_network"])?.intPort;
}

/** Sends an untagged frame on to the other nodes. The switch leaves this out for one that came from there. */
export function toUplink(node: Node, { network, vlan }: Guest): Action[] {
  const uplink = uplinkOf(node, network);
  return uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : [];
}

const learnSource = ({ network, vlan }: Guest): Action =>
  action(
    `learn(${[
      `table=${Fw.LEARNED},hard_timeout=300,priority=1,delete_learned`,
      `cookie=${learnedCookie(`sources/${network.id}/${vlan}`)},limit=${MOST_LEARNED}`,
      "NXM_NX_REG6[0..11],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],load:NXM_NX_REG5[0..15]->NXM_NX_REG7[0..15]",
    ].join(",")})`,
  );

export function* sharedSwitchingFlows(): Iterable<Flow> {
  yield flow(Fw.SWITCH, 10, { vlan: "any" }, [POP_VLAN, resubmit(Stage.BY_MAC)]);
  yield flow(Fw.SWITCH, 0, {}, [resubmit(Stage.BY_MAC)]);
  yield flow(Stage.BY_MAC, 0, {}, [resubmit(Fw.ELSEWHERE)]);
  yield flow(Fw.LEARNED, 0, {}, [setRegister(SEEN_AT, NOT_SEEN)]);
}

/** A MAC that no local port owns is beyond the uplink, or behind a guest without port security. Only then is there anything to learn. */
export function* networkSwitchingFlows(node: Node, first: Guest, guests: readonly Guest[]): Iterable<Flow> {
  const here = { [NETWORK_REGISTER]: first.vlan };
  const uplink = toUplink(node, first);
  const unsecured = guests.filter(({ port }) => !port.port_security_enabled);
  const open = unsecured.filter(({ port }) => isGuestPort(port));
  yield flow(Stage.OUTPUT, 2, here, [...(open.length > 0 ? [learnSource(first)] : []), resubmit(Fw.SWITCH)]);
  // As NORMAL does on an access port. The tag would otherwise be taken for that of a frame from the uplink.
  for (const { device } of unsecured) yield flow(Stage.OUTPUT, 3, { inPort: device.name, vlan: "any" }, DROP);
  if (open.length === 0) return yield flow(Fw.ELSEWHERE, 10, here, uplink);

  yield flow(Fw.ELSEWHERE, 10, here, [setRegister(SEEN_AT, 0), resubmit(Fw.LEARNED), resubmit(Fw.LAST_SEEN)]);
  yield flow(Fw.LAST_SEEN, 10, { ...here, [SEEN_AT]: BEYOND_UPLINK }, uplink);
  for (const guest of open) yield flow(Fw.LAST_SEEN, 10, { ...here, [SEEN_AT]: guest.ofport }, [toGuest(guest)]);
  yield flow(Fw.LAST_SEEN, 1, here, [...uplink, ...open.map(toGuest)]);
}
