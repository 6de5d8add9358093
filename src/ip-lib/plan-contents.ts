import { addressOf, anyAddress, familyOf } from "../addresses/ip.ts";
import { type Change, change } from "../model/change.ts";
import { indexBy, same } from "../util/collections.ts";
import type { AddressObject, Announcement, NeighbourObject, RouteObject, RuleObject } from "./objects.ts";
import { MAIN_TABLE, type NeighbourState, type NetState, type RouteState, type RuleState } from "./state.ts";

export interface Contents {
  addresses: readonly AddressObject[];
  routes: readonly RouteObject[];
  rules: readonly RuleObject[];
  neighbours: readonly NeighbourObject[];
}

export interface ContentsPlan {
  changes: Change[];
  /** For `ip -batch`, in order. */
  commands: string[];
  /** New addresses to send gratuitous ARPs for. */
  announcements: Announcement[];
}

export const idIn = (netns: string | undefined, name: string): string => (netns ? `${netns}/${name}` : name);

const words = (...parts: (string | number | false | undefined)[]): string =>
  parts.filter((part) => part !== undefined && part !== false).join(" ");

type AnyRoute = Pick<RouteState, "destination"> & Partial<RouteState>;

export const routeKey = ({ type, destination, table = MAIN_TABLE, metric }: AnyRoute): string =>
  words(type, destination, table !== MAIN_TABLE && `table ${table}`, metric && `metric ${metric}`);

export const routePath = ({ via = [], device }: AnyRoute): string =>
  via.length > 1
    ? via
        .toSorted()
        .map((hop) => `nexthop via ${hop}`)
        .join(" ")
    : words(via[0] && `via ${via[0]}`, device && `dev ${device}`);

const routeMatches = (wanted: RouteObject, live: RouteState): boolean =>
  same((wanted.via ?? []).toSorted(), live.via.toSorted()) &&
  (wanted.device === undefined || live.via.length > 1 || wanted.device === live.device);

/** A rule as `ip rule` takes it. `from` is always written, since it gives the family. */
const ruleKey = ({ family, priority, from, to, inDevice, mark, table }: RuleState): string =>
  words(
    "priority",
    priority,
    "from",
    from ?? anyAddress(family),
    to && `to ${to}`,
    inDevice && `iif ${inDevice}`,
    mark && `fwmark ${mark}`,
    table > 0 && `table ${table}`,
  );

const addressKey = ({ cidr, device }: { cidr: string; device: string }): string => `${cidr} dev ${device}`;
const neighbourKey = ({ ip, device, mac }: NeighbourState): string => words(!mac && "proxy", ip, "dev", device);
const neighbourText = ({ mac }: NeighbourState): string => mac ?? "proxy";

/**
 * Compares the addresses, routes, rules and neighbours of one namespace of ours.
 * `linksChange` says that a link is about to change, which may take routes and neighbours with it.
 */
export function planContents(netns: string, wanted: Contents, live: NetState, linksChange: boolean): ContentsPlan {
  const changes: Change[] = [];
  const note = (kind: string, key: string, before?: string, after?: string): void => {
    changes.push(change(kind, idIn(netns, key), before, after));
  };
  const first: string[] = [];
  const adds: string[] = [];

  const addresses = indexBy(wanted.addresses, addressKey);
  const liveAddresses = indexBy(
    live.addresses.filter(({ dynamic }) => !dynamic),
    addressKey,
  );
  const newAddresses = [...addresses].filter(([key]) => !liveAddresses.has(key)).map(([, address]) => address);
  for (const address of newAddresses) {
    note("address", addressKey(address), undefined, address.cidr);
    adds.push(words("address replace", addressKey(address), familyOf(address.cidr) === 6 ? "nodad" : "broadcast +"));
  }
  const staleAddresses = [...liveAddresses].filter(([key]) => !addresses.has(key));
  for (const [key, { cidr }] of staleAddresses) {
    note("address", key, cidr);
    // Add before deleting, so that the device always has an address; but IPv6 cannot hold one address twice.
    const returns = familyOf(cidr) === 6 && newAddresses.some((address) => addressOf(address.cidr) === addressOf(cidr));
    (returns ? first : adds).push(`address del ${key}`);
  }
  const renew = linksChange || staleAddresses.length > 0;

  const routes = indexBy(wanted.routes, routeKey);
  const liveRoutes = indexBy(live.routes, routeKey);
  for (const [key, route] of liveRoutes) {
    if (routes.has(key)) continue;
    note("route", key, routePath(route));
    first.unshift(`route del ${key}`);
  }
  // Add connected routes first, since a next hop must be reachable before a route can use it.
  for (const [key, route] of [...routes].sort(
    ([, a], [, b]) => Math.sign(a.via?.length ?? 0) - Math.sign(b.via?.length ?? 0),
  )) {
    const present = liveRoutes.get(key);
    const holds = present !== undefined && routeMatches(route, present);
    if (!holds) note("route", key, present && routePath(present), routePath(route));
    if (!holds || renew) adds.push(`route replace ${key} proto static ${routePath(route)}`);
  }

  const neighbours = indexBy(wanted.neighbours, neighbourKey);
  const liveNeighbours = indexBy(live.neighbours, neighbourKey);
  for (const [key, neighbour] of liveNeighbours) {
    if (neighbours.has(key)) continue;
    note("neighbour", key, neighbourText(neighbour));
    first.unshift(`neigh del ${key}`);
  }
  for (const [key, neighbour] of neighbours) {
    const { mac } = neighbour;
    const present = liveNeighbours.get(key);
    const holds = present !== undefined && present.mac === mac;
    if (!holds) note("neighbour", key, present && neighbourText(present), neighbourText(neighbour));
    if (!holds || renew) adds.push(words("neigh replace", key, mac && `lladdr ${mac} nud permanent`));
  }

  const rules = new Set(wanted.rules.map(ruleKey));
  const liveRules = new Set(live.rules.map(ruleKey));
  for (const key of rules.difference(liveRules)) {
    note("rule", key, undefined, key);
    adds.push(`rule add ${key}`);
  }
  for (const key of liveRules.difference(rules)) {
    note("rule", key, key);
    adds.push(`rule del ${key}`);
  }
  const announcements = [
    ...newAddresses.map(({ device, cidr, announce }) => ({ device, ip: addressOf(cidr), rounds: announce ?? 0 })),
    ...[...routes].flatMap(([key, { destination, announce }]) =>
      announce && !liveRoutes.get(key)?.via?.length ? [{ ...announce, ip: addressOf(destination) }] : [],
    ),
  ].filter(({ ip, rounds }) => rounds > 0 && familyOf(ip) === 4);
  return { changes, commands: [...first, ...adds], announcements };
}
