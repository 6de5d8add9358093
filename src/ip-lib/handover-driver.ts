import { familyOf } from "../addresses/ip.ts";
import type { Facts } from "../engine/facts.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { type Change, change } from "../model/change.ts";
import type { Ledger } from "../model/ledger.ts";
import { portOfNic } from "../ovs-lib/switch-state.ts";
import { indexBy, same } from "../util/collections.ts";
import { DEVICE_PLACEHOLDER, type NicRoute, readNicRoutes } from "./nic-routes.ts";
import { routeKey, routePath } from "./plan-contents.ts";
import type { NetState } from "./state.ts";

/** The addresses and routes of a NIC. */
interface IpConfig {
  addresses: string[];
  routes: NicRoute[];
}

type HandoverRecord = IpConfig & { bridge: string };

/** What was moved from each NIC to its bridge, and must go back. */
const handovers = (ledger: Ledger): Record<string, HandoverRecord> => ledger.section<HandoverRecord>("handovers");

export const handedOver = (ledger: Ledger): string[] => Object.keys(handovers(ledger));

/** Whether a NIC's addresses move to its bridge. The move starts only under a confirm timeout, and then persists. */
export const handsOver =
  (ledger: Ledger, { host, switch: state }: Facts, guarded: boolean) =>
  (device: string): boolean =>
    device in handovers(ledger) ||
    (guarded && !portOfNic(state, device) && [...host.addresses, ...host.routes].some((one) => one.device === device));

const ipConfigOf = ({ addresses, routes }: NetState, device: string): IpConfig => ({
  addresses: addresses.filter((one) => one.device === device && !one.dynamic).map(({ cidr }) => cidr),
  routes: routes.filter((route) => route.device === device),
});

/** The commands that move the addresses and routes from the device `from` to the device `to`. */
function planMove(
  state: NetState,
  { addresses, routes }: IpConfig,
  from: string,
  to: string,
): { changes: Change[]; commands: string[] } {
  const [source, target] = [ipConfigOf(state, from), ipConfigOf(state, to)];
  const unmoved = addresses.filter((cidr) => source.addresses.includes(cidr) || !target.addresses.includes(cidr));
  // A multipath route names no device, and counts as present.
  const existing = new Set(state.routes.filter(({ device = to }) => device === to).map(routeKey));
  const missing = routes.filter((route) => !existing.has(routeKey(route)));
  if (unmoved.length + missing.length === 0 && state.links.get(to)?.up) return { changes: [], commands: [] };
  return {
    changes: [
      ...(state.links.get(to)?.up ? [] : [change("link", to, "down", "up")]),
      ...unmoved.map((cidr) => change("address", cidr, `dev ${from}`, `dev ${to}`)),
      ...missing.map((route) => change("route", routeKey(route), `dev ${from}`, `dev ${to}`)),
    ],
    commands: [
      `link set dev ${to} up`,
      ...addresses.map((cidr) => `address replace ${cidr} dev ${to} ${familyOf(cidr) === 6 ? "nodad" : "broadcast +"}`),
      // Delete in reverse order, since deleting a primary address also deletes its secondaries.
      ...source.addresses
        .filter((cidr) => addresses.includes(cidr))
        .toReversed()
        .map((cidr) => `address del ${cidr} dev ${from}`),
      ...routes.map(
        (route) =>
          `route replace ${routeKey(route)} ${route.path?.replaceAll(DEVICE_PLACEHOLDER, to) ?? routePath({ ...route, device: to })}`,
      ),
    ],
  };
}

/** Whether the handovers, and the links and addresses of their devices, are as they were after the last pass. */
function isSettled({ desired, delta, facts }: PlanContext): boolean {
  if (!delta || delta.touches("handover")) return false;
  const devices = desired.all("handover").flatMap(({ device, bridge }) => [device, bridge]);
  const stateOf = ({ host }: Facts): unknown[] =>
    devices.map((name) => [host.links.get(name), host.addresses.filter(({ device }) => device === name)]);
  return same(stateOf(delta.before), stateOf(facts));
}

/** Moves an uplink's addresses and routes onto its bridge, and back when it is an uplink no longer. */
export async function planHandovers(context: PlanContext): Promise<Step[]> {
  if (isSettled(context)) return [];
  const { host, desired, ledger } = context;
  const { ip, exec } = host;
  const records = handovers(ledger);
  const wanted = indexBy(desired.all("handover"), ({ device }) => device);
  if (wanted.size + Object.keys(records).length === 0) return [];
  const state = await ip.read(undefined);
  const steps: Step[] = [];
  const moveStep = (phase: Step["phase"], what: IpConfig, from: string, to: string, done?: () => void): void => {
    const run = async (): Promise<void> => {
      const now = await ip.read(undefined);
      if (now.links.has(to)) await ip.batch(undefined, planMove(now, what, from, to).commands);
      done?.();
    };
    const { changes } = planMove(state, what, from, to);
    if (changes.length > 0 || done)
      steps.push({ phase, changes: done && !state.links.has(to) ? [] : changes, needs: ["ip"], run });
  };

  for (const [device, record] of Object.entries(records)) {
    const next = wanted.get(device);
    if (next?.bridge === record.bridge) continue;
    moveStep("ready links", record, record.bridge, device, () => {
      if (next) record.bridge = next.bridge;
      else delete records[device];
    });
    if (next) moveStep("open", record, device, next.bridge);
  }
  for (const { device, bridge } of wanted.values()) {
    if ((records[device]?.bridge ?? bridge) !== bridge) continue;
    // After a reboot the system has configured the NIC again, and that configuration replaces the record.
    const found = ipConfigOf(state, device);
    const isHalfMoved = records[device] && ipConfigOf(state, bridge).addresses.length > 0;
    if (found.addresses.length + found.routes.length > 0 && !isHalfMoved)
      records[device] = { bridge, ...found, routes: await readNicRoutes(exec, device, !records[device]) };
    records[device] ??= { bridge, ...found };
    moveStep("open", records[device], device, bridge);
  }
  return steps;
}
