import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, exampleCloud, type Lab } from "../support/lab.ts";
import { busyLab } from "./bystanders.ts";
import { changePortsByHand, changePortsByNucleon, countLoss } from "./loss.ts";

const ROUNDS = 4;
const NONE = { lost: 0 };

let lab: Lab;

beforeAll(async () => {
  lab = await busyLab();
});
afterAll(() => lab?.down());

test("with the flow cache on, a change of flows, filters, routes and floating IPs loses no packet", async () => {
  const changed = exampleCloud();
  const anything = [{ direction: "ingress" }, { direction: "egress" }];
  changed.security_groups = [{ name: "all", security_group_rules: anything }];
  for (const port of changed.ports) port.security_groups = ["all"];
  changed.routers[0].routes = [{ destination: "192.168.7.0/24", nexthop: "10.0.1.11" }];
  changed.floatingips[0].floating_ip_address = "203.0.113.21";
  changed.config.agent.l2_population = true;

  const loss = await countLoss(lab, async () => {
    for (const cloud of [changed, exampleCloud()])
      expect(await lab.apply(cloud, "--yes")).toMatchObject([{ changed: true }, { changed: true }]);
  });
  expect(loss).toMatchObject({ tunnelled: NONE, direct: NONE });
  expect(await lab.on("n1").run("ovs-appctl upcall/show")).not.toContain("(limit 0)");
});

test("nor does a change of ports, but for the userspace datapath's tunnels, where a bare ovs-vsctl does too", async () => {
  const count = (change: typeof changePortsByNucleon | typeof changePortsByHand) =>
    countLoss(lab, async () => {
      for (let round = 0; round < ROUNDS; round++) await change(lab);
    });
  const [ours, control] = [await count(changePortsByNucleon), await count(changePortsByHand)];
  console.log(`Tunnelled pings lost on ${DATAPATH}:`, { ours: ours.tunnelled, control: control.tunnelled });
  for (const loss of [ours, control])
    expect(loss).toMatchObject({ direct: NONE, ...(DATAPATH === "system" && { tunnelled: NONE }) });
});
