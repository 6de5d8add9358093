// Plans a namespace whose addresses and routes keepalived holds. keepalived adds and removes them at a failover. This
// only repairs them: an active router has all, and a standby none.
import { addressOf, familyOf } from "../addresses/ip.ts";
import type { Step } from "../engine/plan.ts";
import { indexBy } from "../util/collections.ts";
import type { IpLib } from "./ip-lib.ts";
import type { VirtualRouterObject } from "./objects.ts";
import { type Contents, type ContentsPlan, planContents } from "./plan-contents.ts";
import type { NetState } from "./state.ts";

/** What does not move at a failover: the VRRP device's own address, rules and neighbours. */
export function planOwnContents(
  { netns, device, vip }: VirtualRouterObject,
  wanted: Contents,
  live: NetState,
  linksChange: boolean,
): ContentsPlan {
  const isOwn = (address: { device: string; cidr: string }): boolean =>
    address.device === device && address.cidr !== vip;
  return planContents(
    netns,
    { ...wanted, addresses: wanted.addresses.filter(isOwn), routes: [] },
    { ...live, addresses: live.addresses.filter(isOwn), routes: [] },
    linksChange,
  );
}

function compareVirtual({ netns, device, vip }: VirtualRouterObject, wanted: Contents, live: NetState): ContentsPlan {
  const isActive = live.addresses.some(({ cidr }) => cidr === vip);
  const isVirtual = (address: { device: string }): boolean => address.device !== device;
  const { addresses, routes } = isActive ? wanted : { addresses: [], routes: [] };
  return planContents(
    netns,
    { addresses: addresses.filter(isVirtual), routes, rules: [], neighbours: [] },
    { ...live, addresses: live.addresses.filter(isVirtual), rules: [], neighbours: [] },
    false,
  );
}

/**
 * The step runs after keepalived has its new configuration, so that it adds nothing that keepalived would not remove.
 * It reads the namespace again, since the router may have failed over meanwhile.
 */
export function planVirtualContents(ip: IpLib, vrrp: VirtualRouterObject, wanted: Contents, live: NetState): Step[] {
  const { netns } = vrrp;
  const { changes } = compareVirtual(vrrp, wanted, live);
  const run = async (): Promise<void> => ip.batch(netns, compareVirtual(vrrp, wanted, await ip.read(netns)).commands);
  return changes.length > 0 ? [{ phase: "notify", netns, changes, needs: ["ip"], run }] : [];
}

/** The namespace once its keepalived has stopped, which takes the router's addresses away. */
export const afterVrrp = ({ addresses }: Contents, live: NetState): NetState => ({
  ...live,
  addresses: live.addresses.filter(
    ({ device, cidr }) => !addresses.some((one) => one.device === device && one.cidr === cidr),
  ),
});

/** It takes the other hosts of a former HA router up to two seconds to stand back, and they may announce meanwhile. */
const SECONDS_OF_DOUBT = 5;

/** Announces each MAC of a router that has just stopped speaking VRRP, until it has had the last word. */
export function announceAfterVrrp(ip: IpLib, netns: string, { addresses }: Contents): Step {
  const announced = addresses.filter(({ cidr, announce }) => announce && familyOf(cidr) === 4);
  const onePerDevice = [...indexBy(announced, ({ device }) => device).values()].map(({ device, cidr }) => ({
    device,
    ip: addressOf(cidr),
    rounds: SECONDS_OF_DOUBT,
  }));
  return {
    phase: "announce",
    netns,
    changes: [],
    needs: ["arping"],
    run: async () => ip.announceSlowly(netns, onePerDevice),
  };
}
