import { emptyNetState, MAIN_TABLE } from "nucleon/internal";
import { expect, test } from "vitest";
import { planOwnContents, planVirtualContents } from "../../../src/ip-lib/plan-vrrp.ts";

const vrrp = { kind: "virtual-router", netns: "ns", device: "ha", vip: "169.254.0.1/24" };
const [own, vip, gateway] = [
  { device: "ha", cidr: "169.254.192.1/18" },
  { device: "ha", cidr: vrrp.vip },
  { device: "qg", cidr: "10.0.0.2/24" },
];
const route = { destination: "0.0.0.0/0", via: ["10.0.0.1"], device: "qg", table: MAIN_TABLE };
const wanted = { addresses: [own, gateway], routes: [route], rules: [], neighbours: [] };
const state = (addresses: object[], routes: object[] = []) => ({ ...emptyNetState(), addresses, routes });
const [active, standby] = [state([own, vip, gateway], [route]), state([own])];

/** The commands that run if the namespace was `planned` and is `found` when the step runs. */
async function commandsOf(planned: object, found = planned) {
  const commands = [];
  const ip = { read: async () => found, batch: async (_, lines) => void commands.push(...lines) };
  for (const step of planVirtualContents(ip, vrrp, wanted, planned)) await step.run();
  return commands;
}

test("neither an active router nor a standby has drift", async () => {
  for (const live of [active, standby])
    expect([planOwnContents(vrrp, wanted, live, false).commands, await commandsOf(live)]).toEqual([[], []]);
});

test("an active router gets what it lacks, and a standby loses what it has", async () => {
  expect(await commandsOf(state([own, vip, gateway]))).toEqual([
    "route replace 0.0.0.0/0 proto static via 10.0.0.1 dev qg",
  ]);
  expect(await commandsOf(state([own, gateway]))).toEqual(["address del 10.0.0.2/24 dev qg"]);
});

test("a repair adds nothing to a router that has failed over since the plan", async () => {
  expect(await commandsOf(state([own, vip]), standby)).toEqual([]);
});
