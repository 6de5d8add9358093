import { afterAll, beforeAll, expect, test } from "vitest";
import { nodeOptions } from "../server/example.ts";
import { type Client, LabServer, set } from "../server/server.ts";
import { type Background, Lab, type Machine, waitFor } from "../support/lab.ts";
import { joinGroup, sendToGroup } from "../support/multicast.ts";
import { Broker } from "../support/neutron.ts";
import { firstEcho, guestLinks, linkIn } from "./cloud.ts";

let lab: Lab;
let n1: Machine;
let n2: Machine;
let server: LabServer;
let agent: Background;
let member: Client;
let network_id: string;
let shared: string[];

const seen = async ({ id }) => (await server.admin.list(`ports?id=${id}`))[0];
const addPort = (name: string) => member.create("ports", { name, network_id });
const ipOf = ({ fixed_ips }) => fixed_ips[0].ip_address;

async function startAgent(...flags: string[]): Promise<void> {
  agent = n2.spawn([
    "nucleon",
    "rpc",
    "listen",
    "--json",
    "--agents",
    "ovs",
    ...nodeOptions(lab, "n2"),
    ...shared,
    ...flags,
  ]);
  await agent.waitForOutput('"event":"ready"');
}

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1", "n2"], hosts: ["mq"] });
  [n1, n2] = lab.nodes;
  const broker = await new Broker(lab, lab.on("mq")).start();
  shared = set({ transport_url: broker.url, "agent.l2_population": true });
  server = await (await LabServer.on(lab, "n1", ...shared)).start("--with-agents", ...nodeOptions(lab, "n1"));
  await Promise.all([server.daemon.waitForOutput('"event":"ready"'), startAgent()]);
  member = await server.member("shop");
  ({ network_id } = await member.network("10.0.1.0/24"));
  for (const node of lab.nodes) await node.sh("ip netns add app; ip netns add other");
});
afterAll(() => lab?.down());

test("a member's port is bound by the node that attaches it, and moves by detach and attach", async () => {
  const [web1, web2] = [await addPort("web1"), await addPort("web2")];
  expect(await member.verdict("PUT", `ports/${web1.id}`, { port: { "binding:host_id": "n1" } })).toMatch(/^403/);
  expect((await n1.nucleon("port attach web1 --netns app --check")).changes[0]).toMatchObject({ kind: "binding" });
  expect(await seen(web1)).toMatchObject({ "binding:host_id": "" });

  await n1.nucleon("port attach web1 --netns app");
  await n2.nucleon(`port attach ${web2.id} --netns other`);
  expect(await seen(web2)).toMatchObject({ "binding:host_id": "n2", status: "ACTIVE" });
  expect(await n2.ping(ipOf(web1), { netns: "other" })).toBe(true);
  expect(await linkIn(n1, "app")).toMatchObject({ address: web1.mac_address, mtu: 1450 });
  expect((await n1.nucleon("port attach web1 --netns app")).changed).toBe(false);

  expect(await n2.tryNucleon("port attach web1 --netns app")).toMatchObject({ status: 2, error: { code: "in-use" } });
  expect((await n2.nucleon("port detach web1")).changed).toBe(false);
  expect(await seen(web1)).toMatchObject({ "binding:host_id": "n1", status: "ACTIVE" });

  await n1.nucleon("port detach web1");
  expect(await seen(web1)).toMatchObject({ "binding:host_id": "", status: "DOWN" });
  await n2.nucleon("port attach web1 --netns app");
  expect(await firstEcho(n2, "other", ipOf(web1))).toBe(true);
  expect(await n2.nucleon("status")).toMatchObject({ drift: [], misplugged: [] });
});

test("a port that an admin binds elsewhere loses its carrier, and one that is deleted its interface", async () => {
  const [web1] = await member.list("ports?name=web1");
  await server.admin.update("ports", web1.id, { "binding:host_id": "n1" });
  await waitFor(async () => (await linkIn(n2, "app")).flags.includes("NO-CARRIER"));
  await member.api("DELETE", `ports/${web1.id}`);
  await waitFor(async () => (await guestLinks(n2, web1.id)).length === 0);
  expect((await n2.nucleon("port detach web1")).changed).toBe(false);
});

test("a shared name, a DHCP server's port and a network out of reach are refused, and nothing stays bound", async () => {
  const twins = [await addPort("twin"), await addPort("twin")];
  const [dhcp] = await server.admin.list("ports?device_owner=network:dhcp");
  const far = await server.admin.network(
    "10.9.0.0/24",
    { "provider:network_type": "gre", "provider:segmentation_id": 9 },
    { enable_dhcp: false },
  );
  const stranded = await server.admin.create("ports", { network_id: far.network_id });
  const refusalOf = async (words: string) => (await n2.tryNucleon(`port attach ${words}`)).error.message;
  expect(await refusalOf("twin --tap")).toContain("more than one port is named");
  expect(await refusalOf(`${dhcp.id} --tap`)).toContain("is not a guest's");
  expect(await refusalOf(`${stranded.id} --tap`)).toContain("reaches its network");
  expect(await refusalOf(`${twins[0].id} --netns other --ifname eth0`)).toContain("already has an interface");
  for (const port of [...twins, stranded]) expect(await seen(port)).toMatchObject({ "binding:host_id": "" });
});

test("without its agent a node attaches nothing, and a second detach finishes the first", async () => {
  const [web2] = await member.list("ports?name=web2");
  await agent.stop("SIGKILL");
  expect((await n2.tryNucleon("port attach twin --tap")).error.message).toContain("its agent is not running");
  expect((await n2.tryNucleon("port detach web2")).error.message).toContain("may still be bound");
  expect(await guestLinks(n2, web2.id)).toEqual([]);
  await startAgent();
  expect((await n2.nucleon("port detach web2")).changes).toMatchObject([{ kind: "binding", action: "delete" }]);
  expect(await seen(web2)).toMatchObject({ "binding:host_id": "" });
});

test("a member's trunk is carried by the node that has its parent, whoever plugs that", async () => {
  const side = await member.network("10.0.7.0/24", {}, { enable_dhcp: false });
  const onSide = (name: string) => member.create("ports", { name, network_id: side.network_id });
  const [parent, sub, peer] = [await addPort("parent"), await onSide("sub"), await onSide("peer")];
  const { id } = await member.create("trunks", { port_id: parent.id });
  const sub_ports = [{ port_id: sub.id, segmentation_type: "vlan", segmentation_id: 7 }];
  const change = (action: string) => member.api("PUT", `trunks/${id}/${action}_subports`, { sub_ports });
  const reaches = (trunk: string, port: string) =>
    waitFor(async () => (await member.show("trunks", id)).status === trunk && (await seen(sub)).status === port);
  const plug = (name: string, host: string, port, more: object) =>
    lab.plug(name, host, { portId: port.id, mac: port.mac_address, ip: `${ipOf(port)}/24`, ...more });
  await n1.sh("ip netns add peer; nucleon port attach peer --netns peer");

  const bound = await server.admin.update("ports", parent.id, { "binding:host_id": "n2" });
  await plug("vm", "n2", parent, { bridge: bound["binding:vif_details"].bridge_name });
  const tagged = await plug("vm-7", "vm", sub, { vlan: 7 });
  await change("add");
  await reaches("ACTIVE", "ACTIVE");
  expect(await tagged.ping(ipOf(peer))).toBe(true);

  // The push of the removal is lost.
  await agent.stop();
  await change("remove");
  await startAgent();
  await reaches("ACTIVE", "DOWN");
  expect(await tagged.cannotPing(ipOf(peer))).toBe(true);

  await lab.unplug("vm");
  await server.admin.update("ports", parent.id, { "binding:host_id": "" });
  await change("add");
  await n1.sh("ip netns add carrier; nucleon port attach parent --netns carrier");
  await reaches("ACTIVE", "ACTIVE");
  expect((await n1.nucleon(`trunk show ${id}`)).trunk).toMatchObject({ port_id: parent.id, sub_ports });
  await n1.nucleon("port detach parent");
  await reaches("DOWN", "DOWN");
  await waitFor(async () => !(await n1.run("ovs-vsctl show")).match(/tbr-|[st]pi-/), "the trunk's bridge to go");
});

test("a migrating port is attached on its destination too, takes its traffic there, and stays when the source detaches", async () => {
  const [mover] = [await addPort("mover"), await addPort("caller")];
  for (const node of lab.nodes) await node.sh("ip netns add mover; ip netns add caller");
  for (const name of ["mover", "caller"]) await n1.nucleon(`port attach ${name} --netns ${name}`);
  const isReached = () => n1.ping(ipOf(mover), { netns: "caller" });
  expect(await isReached()).toBe(true);
  expect((await n2.tryNucleon("port attach mover --netns mover")).error.code).toBe("in-use");

  await server.admin.update("ports", mover.id, { "binding:profile": { migrating_to: "n2" } });
  await n2.nucleon("port attach mover --netns mover");
  await n1.run("ip -n mover address flush eth0");
  expect(await isReached()).toBe(true);
  expect(await seen(mover)).toMatchObject({ "binding:host_id": "n1" });

  await n1.nucleon("port detach mover");
  await waitFor(async () => (await seen(mover)).status === "ACTIVE", "the destination's report");
  expect(await seen(mover)).toMatchObject({ "binding:host_id": "n2", "binding:profile": {} });
  expect(await isReached()).toBe(true);
});

test("an agent snoops IGMP", async () => {
  const [sender] = [await addPort("sender"), await addPort("viewer"), await addPort("idler")];
  await agent.stop();
  await startAgent("--set", "ovs.igmp_snooping_enable=true");
  const [from, viewer, idler] = await Array.fromAsync(["sender", "viewer", "idler"], async (name) => {
    const [port] = await server.admin.list(`ports?name=${name}`);
    const host = port.id === sender.id ? "n1" : "n2";
    await server.admin.update("ports", port.id, { "binding:host_id": host });
    const guest = await lab.plug(name, host, { portId: port.id, mac: port.mac_address, ip: `${ipOf(port)}/24` });
    await waitFor(async () => (await seen(port)).status === "ACTIVE", `${name} to be wired`);
    return guest;
  });
  await joinGroup(viewer, "239.1.1.1");
  const reached = (group: string) => sendToGroup(from, group, 5000, [viewer, idler]);
  await expect.poll(() => reached("224.0.0.251"), { timeout: 30_000 }).toEqual(["viewer", "idler"]);
  await expect.poll(() => reached("239.1.1.1"), { timeout: 30_000 }).toEqual(["viewer"]);
});
