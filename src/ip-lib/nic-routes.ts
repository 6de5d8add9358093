// Reads a NIC's routes with all their attributes, to move them to a bridge. They are the operator's access to the node.
import { invalidInput } from "../errors.ts";
import type { Exec } from "../exec/exec.ts";
import { type IpRoute, routeOf } from "./read-command.ts";
import type { RouteState } from "./state.ts";

/** Stands for the NIC, or its bridge, in a route's `path`. */
export const DEVICE_PLACEHOLDER = "{holder}";

export interface NicRoute extends RouteState {
  /** What follows the route's key in `ip route replace`. */
  path?: string;
}

interface Hop {
  gateway?: string;
  via?: { family: string; host: string };
  dev?: string;
  weight?: number;
  flags?: string[];
  encap?: unknown;
}

interface WholeRoute extends Omit<IpRoute, "nexthops">, Hop {
  nexthops?: Hop[];
  prefsrc?: string;
  scope?: string;
  pref?: string;
  metrics?: Record<string, unknown>[];
}

const BY_KERNEL_OR_RA = ["2", "9"];
const METRICS = ["mtu", "advmss", "window", "initcwnd", "initrwnd", "hoplimit"];

const hopWords = ({ gateway, via, dev, weight, flags }: Hop, nic: string): unknown[] => [
  gateway && `via ${gateway}`,
  via && `via ${via.family} ${via.host}`,
  `dev ${dev === nic ? DEVICE_PLACEHOLDER : dev}`,
  weight && `weight ${weight}`,
  flags?.includes("onlink") && "onlink",
];

function pathOf(route: WholeRoute, nic: string): string {
  const { protocol, scope, prefsrc, pref, metrics: [metrics = {}] = [], nexthops } = route;
  return [
    protocol && `proto ${protocol}`,
    scope && `scope ${scope}`,
    prefsrc && `src ${prefsrc}`,
    pref && `pref ${pref}`,
    ...METRICS.map((name) => metrics[name] && `${name} ${metrics[name]}`),
    ...(nexthops?.flatMap((hop) => ["nexthop", ...hopWords(hop, nic)]) ?? hopWords(route, nic)),
  ]
    .filter(Boolean)
    .join(" ");
}

const query = async <T>(exec: Exec, ...words: string[]): Promise<T[]> =>
  JSON.parse((await exec.output(["ip", "-json", "-Numeric", ...words], { unprivileged: true })) || "[]");

const hopsOf = (route: WholeRoute): Hop[] => route.nexthops ?? [route];
const hasGateway = (route: WholeRoute): boolean => hopsOf(route).some(({ gateway, via }) => gateway ?? via);

/** A NIC's routes, directly connected ones first. With `refusing`, an address or route that cannot move is an error. */
export async function readNicRoutes(exec: Exec, nic: string, refusing: boolean): Promise<NicRoute[]> {
  const refuse = (what: string): void => {
    if (refusing)
      throw invalidInput(
        nic,
        `has ${what}, which cannot move to a bridge`,
        "Have the system set up the bridge's addresses.",
      );
  };
  const [link] = await query<{ addr_info?: { local: string; address?: string }[] }>(
    exec,
    "address",
    "show",
    "dev",
    nic,
  );
  for (const { local, address } of link?.addr_info ?? []) if (address) refuse(`the point-to-point address ${local}`);

  const routes: NicRoute[] = [];
  for (const family of [4, 6] as const) {
    const own = (await query<WholeRoute>(exec, `-${family}`, "route", "show", "table", "all"))
      .filter(
        (route) =>
          !BY_KERNEL_OR_RA.includes(route.protocol ?? "") &&
          !route.type &&
          hopsOf(route).some(({ dev }) => dev === nic),
      )
      .sort((a, b) => Number(hasGateway(a)) - Number(hasGateway(b)));
    for (const route of own) {
      if (hopsOf(route).some(({ encap }) => encap)) refuse(`an encapsulating route to ${route.dst}`);
      routes.push({ ...routeOf(family, route), path: pathOf(route, nic) });
    }
  }
  return routes;
}
