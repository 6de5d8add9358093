import { anyAddress, bitsOf, type Family, parsePrefixed } from "../addresses/ip.ts";
import type { Exec } from "../exec/exec.ts";
import { lines } from "../util/text.ts";
import {
  type Depth,
  emptyNetState,
  isKernelAddress,
  MAIN_TABLE,
  type NetState,
  type RouteState,
  type RuleState,
  unusualMetric,
} from "./state.ts";

interface IpLink {
  ifname: string;
  ifindex: number;
  address?: string;
  mtu: number;
  flags: string[];
  link?: string;
  link_index?: number;
  link_netnsid?: number;
  master?: string;
  linkinfo?: { info_kind?: string; info_data?: { forward_delay?: number; stp_state?: number } };
  addr_info?: { local: string; prefixlen: number; dynamic?: boolean }[];
}

export interface IpRoute {
  type?: string;
  dst: string;
  gateway?: string;
  nexthops?: { gateway?: string }[];
  dev?: string;
  table?: string;
  protocol?: string;
  metric?: number;
}

interface IpRule {
  priority: number;
  src?: string;
  srclen?: number;
  dst?: string;
  dstlen?: number;
  iif?: string;
  fwmark?: string;
  table?: string;
  protocol?: string;
}

interface IpNeighbour {
  dst: string;
  dev: string;
  lladdr?: string;
}

const TABLES: Record<string, number> = { default: 253, main: MAIN_TABLE, local: 255 };
const tableOf = (name = "main"): number => TABLES[name] ?? Number(name);

export const routeOf = (family: Family, route: IpRoute): RouteState => ({
  destination: route.dst === "default" ? anyAddress(family) : (parsePrefixed(route.dst) ?? route.dst),
  via: (route.nexthops ?? [route]).flatMap(({ gateway }) => gateway ?? []),
  device: route.dev,
  table: tableOf(route.table),
  metric: unusualMetric(family, route.metric),
  type: route.type === "unicast" ? undefined : route.type,
});

function ruleOf(family: Family, rule: IpRule): RuleState {
  const cidr = (ip?: string, length = bitsOf(family)): string | undefined =>
    ip && ip !== "all" ? `${ip}/${length}` : undefined;
  return {
    family,
    priority: rule.priority,
    from: cidr(rule.src, rule.srclen),
    to: cidr(rule.dst, rule.dstlen),
    inDevice: rule.iif,
    mark: Number(rule.fwmark) || undefined,
    table: tableOf(rule.table),
  };
}

/** Reads a namespace with `ip -json`, for use behind a root helper. */
export async function readByCommand(exec: Exec, netns: string | undefined, depth: Depth): Promise<NetState> {
  const query = async (options: string[], queries: string[]): Promise<unknown[]> =>
    lines(
      await exec.output(["ip", "-json", "-details", ...options, "-batch", "-"], {
        netns,
        input: `${queries.join("\n")}\n`,
        unprivileged: true,
      }),
    ).map((line) => JSON.parse(line));

  const state = emptyNetState();
  const [links = []] = (await query([], ["address show"])) as IpLink[][];
  for (const link of links) {
    const type = link.linkinfo?.info_kind ?? "";
    const data = link.linkinfo?.info_data;
    state.links.set(link.ifname, {
      name: link.ifname,
      index: link.ifindex,
      type,
      mac: link.address ?? "",
      mtu: link.mtu,
      up: link.flags.includes("UP"),
      running: link.flags.includes("UP") && !link.flags.includes("NO-CARRIER"),
      arp: !link.flags.includes("NOARP"),
      peerIndex:
        type === "veth" ? (link.link_index ?? links.find(({ ifname }) => ifname === link.link)?.ifindex) : undefined,
      peerIsElsewhere: type === "veth" ? link.link_netnsid !== undefined : undefined,
      peerNamespace: link.link_netnsid,
      master: link.master,
      delaysForwarding: type === "bridge" ? Boolean(data?.forward_delay || data?.stp_state) : undefined,
    });
    for (const { local, prefixlen, dynamic = false } of link.addr_info ?? []) {
      const cidr = `${local}/${prefixlen}`;
      if (!isKernelAddress(cidr)) state.addresses.push({ device: link.ifname, cidr, dynamic });
    }
  }
  if (depth === "addresses") return state;

  for (const family of [4, 6] as const) {
    const [routes = [], rules = [], neighbours = [], proxies = []] = (await query(
      [`-${family}`],
      ["route show table all", "rule show", "neigh show nud permanent", ...(family === 6 ? ["neigh show proxy"] : [])],
    )) as [IpRoute[]?, IpRule[]?, IpNeighbour[]?, IpNeighbour[]?];
    state.routes.push(
      ...routes
        .filter(({ protocol }) => protocol !== "kernel" && protocol !== "ra")
        .map((route) => routeOf(family, route)),
    );
    state.rules.push(...rules.filter(({ protocol }) => protocol !== "kernel").map((rule) => ruleOf(family, rule)));
    state.neighbours.push(...neighbours.map(({ dst, dev, lladdr }) => ({ device: dev, ip: dst, mac: lladdr ?? "" })));
    state.neighbours.push(...proxies.flatMap(({ dst, dev }) => (dev ? { device: dev, ip: dst } : [])));
  }
  return state;
}
