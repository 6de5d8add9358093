// Anti-spoofing for guests with port security, under every driver but noop.
import { DROP, type Flow, familyOf, flow, type Match, resubmit, Stage } from "nucleon/internal";
import { Int } from "../../br/index.ts";
import {
  ALWAYS_ALLOWED,
  DHCP_REQUEST,
  FORBIDDEN_EGRESS,
  LISTENER_REPORTS,
  NEIGHBOUR_ADVERTISEMENT,
  NEIGHBOUR_SOLICITATION,
  ROUTER_SOLICITATION,
} from "../control-traffic.ts";
import { allowedSourcesOf, type Guest } from "../guests.ts";
import { Flag, Fw, flags, IP_PROTOCOLS, ipOf, matchOf, RARP, SERVICE, selectPort } from "./layout.ts";
import { serviceMasks } from "./services.ts";

/** What OVS reports for a neighbour discovery message without a link-layer address option. */
const NO_MAC = "00:00:00:00:00:00";
const PASS = [resubmit(Stage.SWITCH)];
const NEIGHBOUR_DISCOVERY = [NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT];

/** Allows one guest's source MACs and addresses, in IP packets, ARP and neighbour discovery. */
export function* antiSpoofingFlows(guest: Guest): Iterable<Flow> {
  const inPort = guest.device.name;
  yield flow(Stage.FROM_PORT, 10, { inPort }, [selectPort(guest, Flag.LEAVING | Flag.EGRESS), resubmit(Fw.SOURCE)]);
  for (const { mac, cidrs } of allowedSourcesOf(guest.port)) {
    const from = (match: Match): Match => ({ inPort, ethSrc: mac, ...match });
    const claim = (match: Match): Flow => flow(Int.ARP_SPOOF, 2, from(match), PASS);
    const arpFrom = (cidr: string): Flow => claim({ protocol: "arp", arpSenderIp: cidr, arpSenderMac: mac });

    yield flow(Fw.SOURCE, 10, from({}), [resubmit(Fw.UNADDRESSED)]);
    // Allow ARP probes (duplicate address detection), whose sender is 0.0.0.0.
    yield arpFrom("0.0.0.0");
    yield claim({ ...matchOf(NEIGHBOUR_SOLICITATION), ndSourceMac: mac });
    for (const cidr of cidrs) {
      yield flow(Fw.SOURCE, 20, from({ protocol: ipOf(familyOf(cidr)), ipSrc: cidr }), [resubmit(Fw.SENT)]);
      if (familyOf(cidr) === 4) yield arpFrom(cidr);
      else
        for (const ndTargetMac of [mac, NO_MAC])
          yield claim({ ...matchOf(NEIGHBOUR_ADVERTISEMENT), ndTarget: cidr, ndTargetMac });
    }
  }
}

/** The guest's own MAC without one of its addresses: allows only address autoconfiguration, and what is not IP. */
function* unaddressedFlows(ethertypes: readonly number[]): Iterable<Flow> {
  for (const kind of [DHCP_REQUEST, ROUTER_SOLICITATION, NEIGHBOUR_SOLICITATION, ...LISTENER_REPORTS])
    yield flow(Fw.UNADDRESSED, 30, { ...matchOf(kind), ipSrc: kind.family === 4 ? "0.0.0.0" : "::" }, [
      resubmit(Fw.SENT),
    ]);
  for (const protocol of IP_PROTOCOLS) yield flow(Fw.UNADDRESSED, 20, { protocol }, DROP);
  for (const ethType of [RARP, ...ethertypes]) yield flow(Fw.UNADDRESSED, 10, { ethType }, PASS);
  yield flow(Fw.UNADDRESSED, 5, flags(0, Flag.FILTERED), PASS);
  yield flow(Fw.UNADDRESSED, 0, {}, DROP);
}

/** Checks first fragments through the service register: a match sees no L4 ports in any fragment, but `move` does. */
function* fragmentFlows(): Iterable<Flow> {
  for (const protocol of ["udp", "udp6", "icmp6"] as const)
    yield flow(Fw.SENT, 40, { protocol, fragment: "first" }, [resubmit(Fw.SERVICE), resubmit(Fw.FRAGMENT)]);
  for (const { family, protocol, port, icmpType } of [...FORBIDDEN_EGRESS, ...NEIGHBOUR_DISCOVERY]) {
    const detail = port === undefined ? { icmp: { type: icmpType as number } } : { ports: [port, port] as const };
    for (const service of serviceMasks({ protocol, ...detail }))
      yield flow(Fw.FRAGMENT, 10, { protocol: ipOf(family), [SERVICE]: service }, DROP);
  }
  yield flow(Fw.FRAGMENT, 0, {}, [resubmit(Fw.TRACK)]);
}

export function* sharedSourceFlows(ethertypes: readonly number[]): Iterable<Flow> {
  yield flow(Fw.SOURCE, 40, { vlan: "any" }, DROP);
  yield flow(Fw.SOURCE, 30, { protocol: "arp" }, [resubmit(Int.ARP_SPOOF)]);
  yield flow(Fw.SOURCE, 0, {}, DROP);
  yield* unaddressedFlows(ethertypes);

  yield* fragmentFlows();
  for (const kind of FORBIDDEN_EGRESS) yield flow(Fw.SENT, 30, matchOf(kind), DROP);
  for (const kind of ALWAYS_ALLOWED.egress)
    yield flow(Fw.SENT, 20, matchOf(kind), NEIGHBOUR_DISCOVERY.includes(kind) ? [resubmit(Int.ARP_SPOOF)] : PASS);
  yield flow(Int.ARP_SPOOF, 1, { ...matchOf(NEIGHBOUR_SOLICITATION), ndSourceMac: NO_MAC }, PASS);
  yield flow(Fw.SENT, 0, {}, [resubmit(Fw.TRACK)]);
  yield flow(Fw.TRACK, 30, flags(Flag.LEAVING, Flag.FILTERED), PASS);
}
