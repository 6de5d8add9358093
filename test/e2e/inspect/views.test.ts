import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, EXAMPLE, Lab, type Machine, waitFor } from "../support/lab.ts";

let lab: Lab;
let n1: Machine;
beforeAll(async () => {
  lab = await Lab.up(EXAMPLE, { static: true, apply: true });
  n1 = lab.on("n1");
  await n1.sh(`ovs-vsctl add-br theirs -- set Bridge theirs datapath_type=${DATAPATH} protocols=OpenFlow10
    ovs-ofctl add-flow br-int table=200,priority=7,actions=drop`);
});
afterAll(() => lab?.down());

test("flows lists every live flow, with its table, ports and owner by name", async () => {
  const { flows } = await n1.nucleon("flows br-int");
  expect(flows).toHaveLength((await n1.flows("br-int")).length);
  expect(flows.filter(({ owner }) => owner === null)).toMatchObject([{ table: 200, table_name: null, priority: 7 }]);
  expect(flows.filter(({ owner }) => owner === "stale")).toEqual([]);
  expect(flows).toContainEqual(
    expect.objectContaining({
      table_name: "LOCAL_SWITCHING",
      match: `in_port=${lab.on("web1").info.tap}`,
      owner: "port web1",
    }),
  );
  expect(await n1.run("nucleon flows br-tun --table flood_to_tun --owner db")).toMatch(
    /^br-tun\n {2}table 22 FLOOD_TO_TUN\n {4}priority=1,dl_vlan=\d+ actions=.*output:vxlan-c633640c {2}# network db.*$/,
  );
  expect((await n1.nucleon("flows br-int --owner 'not ours'")).flows).toMatchObject([{ table: 200 }]);
  expect((await n1.nucleon("flows --owner stale")).flows).toEqual([]);
  expect((await n1.nucleon("flows theirs")).flows).toMatchObject([{ actions: "NORMAL", owner: null }]);
});

test("flows --used shows what packets have matched", async () => {
  expect(await lab.on("web1").ping("10.0.2.10")).toBe(true);
  const used = async () => (await n1.nucleon("flows --owner web1 --used")).flows;
  await waitFor(async () => (await used()).length > 0);
  expect((await used()).every(({ packets }) => packets > 0)).toBe(true);
});

test.each([
  ["br-itn", "br-int"],
  ["--table DELIVR", "deliver"],
  ["--owner wbe1", "web1"],
])("flows %s suggests the right name", async (words, name) => {
  expect(await n1.tryNucleon(`flows ${words}`)).toMatchObject({
    status: 2,
    error: { code: "not-found", hint: expect.stringContaining(`Did you mean "${name}"`) },
  });
});

test("topology shows every port of the switch, and what it leads to", async () => {
  // The second pair only seems to be one: each device's peer is elsewhere, under the other's index.
  await n1.sh(`ip link add veth-a type veth peer name veth-b; ip netns add far
    ip link add odd-a index 901 type veth peer name a index 902 netns far
    ip link add odd-b index 902 type veth peer name b index 901 netns far
    ovs-vsctl add-port theirs veth-a -- add-port br-ul veth-b -- add-port theirs odd-a -- add-port br-ul odd-b`);
  const tree = await n1.run("nucleon topology");
  const ports = await n1.sh("for bridge in $(ovs-vsctl list-br); do ovs-vsctl list-ports $bridge; done");
  for (const port of ports.split("\n")) expect(tree).toContain(`── ${port}`);
  expect(tree).toMatch(/→ guest web1 \(network web, 10.0.1.10, tag \d+\)/);
  expect(tree).toContain("vxlan-c633640c → host n2 (198.51.100.12)");
  expect(tree).toMatch(/── qrouter-\S+ \(router edge\)/);
  expect(tree).toContain("theirs (not ours)");

  const { links } = await n1.nucleon("topology");
  const betweenBridges = links.filter(({ to }) => to.startsWith("bridge/")).map(({ device }) => device);
  expect(betweenBridges).toEqual(["int-br-ex", "patch-int", "veth-a"]);
  expect((await n1.run("nucleon topology --format dot")).match(/ -- /g)).toHaveLength(links.length);
  expect((await n1.run("nucleon topology --format mermaid")).match(/ ---\|/g)).toHaveLength(links.length);
  await n1.run("ovs-vsctl del-port veth-b -- del-port odd-b");
});

test("status lists the bridges that are not ours, and takes them for no drift", async () => {
  expect(await n1.nucleon("status")).toMatchObject({ other_bridges: ["br-ul", "theirs"], drift: [] });
});

const failures = async (machine: Machine, options = {}) => {
  const { status, healthy, findings } = await machine.tryNucleon("doctor", options);
  const failed = findings.filter((one) => one.status === "failed");
  expect([status, healthy]).toEqual(failed.length > 0 ? [1, false] : [0, true]);
  return failed;
};

test("doctor finds a working node healthy", async () => {
  expect(await failures(n1)).toEqual([]);
  const { findings } = await n1.nucleon("doctor");
  expect(new Set(findings.map(({ check }) => check))).toEqual(
    new Set(["program", "switch", "kernel", "sysctl", "configuration", "mtu", "peer"]),
  );
});

test("doctor finds an underlay that loses large packets, and its cure works", async () => {
  const large = (seconds: number) => lab.on("web1").ping("10.0.1.11", { size: 1372, seconds });
  await n1.run("ip link set eth-ul mtu 1449");
  const [finding, ...others] = await failures(n1);
  expect([finding.subject, others]).toEqual(["eth-ul", []]);
  await n1.run("ip link set eth-ul mtu 1400");
  expect(await large(1)).toBe(false);
  await n1.run(finding.cure.split(" (")[0]);
  expect(await failures(n1)).toEqual([]);
  expect(await large(30)).toBe(true);
});

test("doctor finds an old program, and names the package", async () => {
  const path = lab.file("old/dnsmasq", "#!/bin/sh\necho Dnsmasq version 2.9\n");
  await n1.run(["chmod", "+x", path]);
  const env = { PATH: `${path.replace("/dnsmasq", "")}:/run/lab/bin:${process.env.PATH}` };
  expect(await failures(n1, { env })).toMatchObject([{ subject: "dnsmasq", cure: "Upgrade dnsmasq-base." }]);
});

test("doctor goes on when the switch is down", async () => {
  const n2 = lab.on("n2");
  await n2.run("ovs-appctl exit");
  const failed = await waitFor(async () => (await failures(n2)).find(({ subject }) => subject === "Open vSwitch"));
  expect(failed).toMatchObject({ check: "switch", cure: expect.stringContaining("start") });
});
