import { anyAddress, type Family, ipFromBytes } from "../addresses/ip.ts";
import { macFromBytes } from "../addresses/mac.ts";
import { errnoOf } from "../errors.ts";
import {
  AF_INET,
  AF_INET6,
  type Attributes,
  aligned,
  attribute,
  attributesOf,
  NETLINK_ROUTE,
  type Netlink,
  textOf,
  withNetlink,
} from "./netlink.ts";
import {
  type AddressState,
  type Depth,
  emptyNetState,
  isKernelAddress,
  type LinkState,
  type NeighbourState,
  type NetState,
  type RouteState,
  type RuleState,
  unusualMetric,
} from "./state.ts";

// The numbers are those of the kernel's rtnetlink headers.
const Get = { LINK: 18, ADDRESS: 22, ROUTE: 26, NEIGHBOUR: 30, RULE: 34 };
const Link = { MAC: 1, NAME: 3, MTU: 4, PEER: 5, MASTER: 10, INFO: 18, PEER_NAMESPACE: 37, TARGET_NAMESPACE: 46 };
const Flag = { UP: 0x1, RUNNING: 0x40, NO_ARP: 0x80 };
const Info = { KIND: 1, DATA: 2, FORWARD_DELAY: 1, STP: 5 };
const Address = { PEER: 1, LOCAL: 2, PERMANENT: 0x80 };
const Route = {
  DESTINATION: 1,
  DEVICE: 4,
  GATEWAY: 5,
  METRIC: 6,
  MULTIPATH: 9,
  TABLE: 15,
  BY_KERNEL: 2,
  BY_RA: 9,
  CLONED: 0x200,
};
const Rule = { TO: 1, FROM: 2, IN_DEVICE: 3, PRIORITY: 6, MARK: 10, TABLE: 15, PROTOCOL: 21 };
const Neighbour = { IP: 1, MAC: 2, PERMANENT: 0x80, PROXY: 0x08 };
const ROUTE_TYPES: Record<number, string> = {
  2: "local",
  3: "broadcast",
  6: "blackhole",
  7: "unreachable",
  8: "prohibit",
  9: "throw",
};

type NameOf = (index: number) => string | undefined;

const familyAt = (body: Buffer): Family => (body[0] === AF_INET6 ? 6 : 4);
const cidrOf = (address: Buffer | undefined, length: number | undefined): string | undefined =>
  address && `${ipFromBytes(address)}/${length}`;

function dumpBothFamilies(netlink: Netlink, type: number, headerLength: number): Buffer[] {
  return netlink.dump(type, Buffer.alloc(headerLength)).filter((body) => body[0] === AF_INET || body[0] === AF_INET6);
}

function linkOf(body: Buffer, fields: Attributes, nameOf: NameOf): LinkState {
  const master = fields[Link.MASTER]?.readUInt32LE();
  const info = attributesOf(fields[Link.INFO]);
  const type = textOf(info[Info.KIND]) ?? "";
  const bridge = type === "bridge" ? attributesOf(info[Info.DATA]) : undefined;
  return {
    name: textOf(fields[Link.NAME]) ?? "",
    index: body.readInt32LE(4),
    type,
    mac: macFromBytes(fields[Link.MAC] ?? []),
    mtu: fields[Link.MTU]?.readUInt32LE() ?? 0,
    up: (body.readUInt32LE(8) & Flag.UP) !== 0,
    running: (body.readUInt32LE(8) & Flag.RUNNING) !== 0,
    arp: (body.readUInt32LE(8) & Flag.NO_ARP) === 0,
    peerIndex: type === "veth" ? fields[Link.PEER]?.readUInt32LE() : undefined,
    peerIsElsewhere: type === "veth" ? fields[Link.PEER_NAMESPACE] !== undefined : undefined,
    peerNamespace: fields[Link.PEER_NAMESPACE]?.readInt32LE(),
    master: master ? nameOf(master) : undefined,
    delaysForwarding: bridge && Boolean(bridge[Info.FORWARD_DELAY]?.readUInt32LE() || bridge[Info.STP]?.readUInt32LE()),
  };
}

function readLinks(netlink: Netlink): LinkState[] {
  const rows = netlink.dump(Get.LINK, Buffer.alloc(16)).map((body) => ({ body, fields: attributesOf(body, 16) }));
  const names = new Map(rows.map(({ body, fields }) => [body.readInt32LE(4), textOf(fields[Link.NAME])]));
  return rows.map(({ body, fields }) => linkOf(body, fields, (index) => names.get(index)));
}

/** Undefined if there is no link of that index. */
export function readLink(netlink: Netlink, index: number, nameOf: NameOf): LinkState | undefined {
  const header = Buffer.alloc(16);
  header.writeInt32LE(index, 4);
  try {
    const [body] = netlink.request(Get.LINK, header);
    return body && linkOf(body, attributesOf(body, 16), nameOf);
  } catch (error) {
    if (errnoOf(error) === "ENODEV") return undefined;
    throw error;
  }
}

/** The MAC of a link in another namespace, unless that link is a port of a bridge or a bond. */
export function readMacElsewhere(namespace: number, index: number): string | undefined {
  const [header, target] = [Buffer.alloc(16), Buffer.alloc(4)];
  header.writeInt32LE(index, 4);
  target.writeInt32LE(namespace);
  const request = Buffer.concat([header, attribute(Link.TARGET_NAMESPACE, target)]);
  const fields = attributesOf(withNetlink(NETLINK_ROUTE, (netlink) => netlink.request(Get.LINK, request))[0], 16);
  const mac = fields[Link.MAC];
  return mac && !fields[Link.MASTER] ? macFromBytes(mac) : undefined;
}

/** The address in an RTM_NEWADDR or RTM_DELADDR, unless the kernel made it. */
export function addressOf(body: Buffer): string | undefined {
  const fields = attributesOf(body, 8);
  const cidr = cidrOf(fields[Address.LOCAL] ?? fields[Address.PEER], body[1]);
  return cidr && !isKernelAddress(cidr) ? cidr : undefined;
}

export const readAddresses = (netlink: Netlink, nameOf: NameOf): AddressState[] =>
  dumpBothFamilies(netlink, Get.ADDRESS, 8).flatMap((body) => {
    const cidr = addressOf(body);
    if (!cidr) return [];
    return [
      { device: nameOf(body.readUInt32LE(4)) ?? "", cidr, dynamic: (body.readUInt8(2) & Address.PERMANENT) === 0 },
    ];
  });

function gatewaysOf(multipath: Buffer): Buffer[] {
  const gateways: Buffer[] = [];
  for (let at = 0; at + 8 <= multipath.length; at += aligned(multipath.readUInt16LE(at))) {
    const gateway = attributesOf(multipath.subarray(at, at + multipath.readUInt16LE(at)), 8)[Route.GATEWAY];
    if (gateway) gateways.push(gateway);
  }
  return gateways;
}

const readRoutes = (netlink: Netlink, nameOf: NameOf): RouteState[] =>
  dumpBothFamilies(netlink, Get.ROUTE, 12)
    .filter(
      (body) => body[5] !== Route.BY_KERNEL && body[5] !== Route.BY_RA && (body.readUInt32LE(8) & Route.CLONED) === 0,
    )
    .map((body) => {
      const fields = attributesOf(body, 12);
      const [multipath, gateway] = [fields[Route.MULTIPATH], fields[Route.GATEWAY]];
      return {
        destination: cidrOf(fields[Route.DESTINATION], body[1]) ?? anyAddress(familyAt(body)),
        via: (multipath ? gatewaysOf(multipath) : gateway ? [gateway] : []).map(ipFromBytes),
        device: nameOf(fields[Route.DEVICE]?.readUInt32LE() ?? 0),
        table: fields[Route.TABLE]?.readUInt32LE() ?? body.readUInt8(4),
        metric: unusualMetric(familyAt(body), fields[Route.METRIC]?.readUInt32LE()),
        type: ROUTE_TYPES[body.readUInt8(7)],
      };
    });

const readRules = (netlink: Netlink): RuleState[] =>
  dumpBothFamilies(netlink, Get.RULE, 12).flatMap((body) => {
    const fields = attributesOf(body, 12);
    if (fields[Rule.PROTOCOL]?.[0] === Route.BY_KERNEL) return [];
    return [
      {
        family: familyAt(body),
        priority: fields[Rule.PRIORITY]?.readUInt32LE() ?? 0,
        from: cidrOf(fields[Rule.FROM], body[2]),
        to: cidrOf(fields[Rule.TO], body[1]),
        inDevice: textOf(fields[Rule.IN_DEVICE]),
        mark: fields[Rule.MARK]?.readUInt32LE(),
        table: fields[Rule.TABLE]?.readUInt32LE() ?? body.readUInt8(4),
      },
    ];
  });

const readNeighbours = (netlink: Netlink, nameOf: NameOf): NeighbourState[] =>
  dumpBothFamilies(netlink, Get.NEIGHBOUR, 12)
    .filter((body) => body.readUInt16LE(8) & Neighbour.PERMANENT)
    .map((body) => {
      const fields = attributesOf(body, 12);
      return {
        device: nameOf(body.readInt32LE(4)) ?? "",
        ip: ipFromBytes(fields[Neighbour.IP] ?? []),
        mac: macFromBytes(fields[Neighbour.MAC] ?? []),
      };
    });

/** The kernel keeps proxy entries in a table of their own. Only IPv6's are read. */
function readProxies(netlink: Netlink, nameOf: NameOf): NeighbourState[] {
  const header = Buffer.alloc(12);
  header.writeUInt8(AF_INET6, 0);
  header.writeUInt8(Neighbour.PROXY, 10);
  return netlink.dump(Get.NEIGHBOUR, header).flatMap((body) => {
    const [device, ip] = [nameOf(body.readInt32LE(4)), attributesOf(body, 12)[Neighbour.IP]];
    return device && ip ? { device, ip: ipFromBytes(ip) } : [];
  });
}

/** Reads the calling thread's namespace by rtnetlink. */
export const readByNetlink = (depth: Depth): NetState =>
  withNetlink(NETLINK_ROUTE, (netlink) => {
    const links = readLinks(netlink);
    const names = new Map(links.map(({ index, name }) => [index, name]));
    const nameOf: NameOf = (index) => names.get(index);
    const state = {
      ...emptyNetState(),
      links: new Map(links.map((link) => [link.name, link])),
      addresses: readAddresses(netlink, nameOf),
    };
    if (depth === "addresses") return state;
    return {
      ...state,
      routes: readRoutes(netlink, nameOf),
      rules: readRules(netlink),
      neighbours: [...readNeighbours(netlink, nameOf), ...readProxies(netlink, nameOf)],
    };
  });
