import { emptyNetState, MAIN_TABLE } from "nucleon/internal";
import { expect, test } from "vitest";
import { planContents } from "../../../src/ip-lib/plan-contents.ts";

const wanted = (cidr: string, gateway: string) => ({
  addresses: [{ kind: "address", device: "qg", cidr }],
  routes: [{ kind: "route", destination: "0.0.0.0/0", via: [gateway], device: "qg" }],
  rules: [],
  neighbours: [],
});
const live = {
  ...emptyNetState(),
  addresses: [{ device: "qg", cidr: "10.0.0.2/24", dynamic: false }],
  routes: [{ destination: "0.0.0.0/0", via: ["10.0.0.1"], device: "qg", table: MAIN_TABLE }],
};

test("what already holds needs no command", () => {
  expect(planContents("ns", wanted("10.0.0.2/24", "10.0.0.1"), live, false)).toMatchObject({
    changes: [],
    commands: [],
  });
});

test("a new address comes before the old one goes, and the routes that it took along are put back", () => {
  const { changes, commands } = planContents("ns", wanted("10.0.0.3/24", "10.0.0.1"), live, false);
  expect(changes.map(({ action, kind }) => `${action} ${kind}`)).toEqual(["create address", "delete address"]);
  expect(commands).toEqual([
    "address replace 10.0.0.3/24 dev qg broadcast +",
    "address del 10.0.0.2/24 dev qg",
    "route replace 0.0.0.0/0 proto static via 10.0.0.1 dev qg",
  ]);
});
