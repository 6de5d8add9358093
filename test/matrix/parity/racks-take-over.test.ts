// Neutron 26's DHCP agent keeps a routed network's port and files by segment, and each side must find the other's.
import { expect, onTestFinished, test } from "vitest";
import { ParityCloud } from "./cloud.ts";
import { addRacks, rackServers, racks } from "./racks.ts";

test("the nodes of a routed network are taken over and given back, with their DHCP servers", async () => {
  const lab = await ParityCloud.lab(26);
  onTestFinished(() => lab.down());
  const cloud = await ParityCloud.up(lab, 26, "neutron", [{ name: "racks", ...racks, run: async () => {} }]);
  const [a, b] = await addRacks(cloud);
  const nodes = ["n1", "n2"];
  const dnsmasqOn = (node: string) => cloud.on(node).sh(`cat /var/lib/neutron/dhcp/*/${cloud.id.racks}/pid`);
  const state = async () => [await rackServers(cloud), await Promise.all(nodes.map(dnsmasqOn))];
  const leases = () => Promise.all([a, b].map(async ({ guest }) => (await guest.lease()).address));
  const before = await state();
  await a.guest.ping(b.ip);

  const ping = await a.guest.startPing(b.ip);
  for (const node of nodes) {
    await cloud.stopAgents(node);
    await cloud.startAgents(node, "nucleon");
    await cloud.settled(node);
  }
  expect((await ping.stop()).lost).toBe(0);
  await cloud.expect("the same ports and processes", before, state);
  expect(await leases()).toEqual([a.ip, b.ip]);

  for (const node of nodes) {
    await cloud.stopAgents(node);
    await cloud.startAgents(node, "neutron");
  }
  for (const node of nodes) {
    await cloud.pythonSyncedOn(node, "openvswitch", "dhcp", "l3");
    await cloud.on(node).nucleon("rpc release");
  }
  await cloud.expect("the same ports", before[0], () => rackServers(cloud));
  await cloud.expect("leases", [a.ip, b.ip], leases);
  for (const node of nodes) expect(await cloud.on(node).run("pgrep -c -x dnsmasq")).toBe("1");
  await a.guest.ping(b.ip);
}, 1_200_000);
