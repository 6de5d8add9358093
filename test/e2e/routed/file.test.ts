import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, ROOT, waitFor } from "../support/lab.ts";
import { rackCloud } from "./cloud.ts";

const DEFAULT = { nova_metadata_host: "nova", metadata_proxy_shared_secret: "secret", enable_isolated_metadata: true };
const VPC = { pipeline: "vpc", enable_distributed_routing: true, tunnel_types: "vxlan" };
const cloud = (agent: object = {}) => rackCloud({ DEFAULT, agent });

let lab: Lab;
const on = (name: string) => lab.on(name);

beforeAll(async () => {
  lab = await Lab.up(cloud(), { apply: true, hosts: ["nova"] });
  const nova = on("nova").spawn([process.execPath, join(ROOT, "test/e2e/services/nova.ts"), "secret"]);
  const relay = on("outside").spawn("dnsmasq -d -p 0 -C /dev/null --dhcp-relay=10.1.3.1,10.1.2.2");
  await Promise.all([nova.waitForOutput("listening"), relay.waitForOutput("DHCP relay")]);
});
afterAll(() => lab?.down());

const toOthers = (rack: number) =>
  [1, 2, 3].flatMap((other) =>
    other === rack ? [] : { destination: `10.1.${other}.0/24`, nexthop: `10.1.${rack}.1` },
  );

async function expectWorking() {
  const leases = await Promise.all(["a", "b", "c"].map((guest) => on(guest).lease()));
  expect(leases.map(({ address }) => address)).toEqual(["10.1.1.3", "10.1.2.3", "10.1.3.2"]);
  for (const [at, { routes }] of leases.entries()) expect(routes.slice(0, 2)).toEqual(toOthers(at + 1));
  await Promise.all([on("a").ping("10.1.2.3"), on("b").ping("10.1.3.2"), on("c").ping("10.1.1.3")]);
  for (const guest of ["a", "b"]) {
    const ask = async () => JSON.parse((await on(guest).try("curl --noproxy * -sm5 http://169.254.169.254/")).stdout);
    expect((await waitFor(ask, `metadata for ${guest}`, 30)).headers["x-instance-id"]).toBe(`vm-${guest}`);
  }
}

test("each guest gets an address of its rack, by a relay too, and reaches the others and its metadata", async () => {
  await expectWorking();
  expect((await lab.apply(cloud())).flatMap(({ changes }) => changes)).toEqual([]);
});

test("status, topology and trace speak of the node's own segment", async () => {
  expect((await on("n2").nucleon("status")).networks).toMatchObject([
    { name: "racks", dhcp: true, segment: { physical_network: "rack2", segmentation_id: 102 } },
  ]);
  expect(JSON.stringify(await on("n2").nucleon("topology"))).toContain("vlan 102 on rack2");
  const trace = JSON.stringify(await on("n2").nucleon("trace b 10.1.1.3"));
  expect(trace).toContain("via 10.1.2.1");
  expect(trace).toContain("(rack2, VLAN 102)");
});

test("a relayed guest's lease gives way when its address goes to another MAC", async () => {
  const { mac_address: old } = (await on("n3").nucleon("port show c")).port;
  const next = cloud();
  next.ports[2].mac_address = "fa:16:3e:00:03:02";
  await lab.apply(next, "--yes");
  await on("c").run("ip link set eth0 address fa:16:3e:00:03:02");
  expect((await on("c").lease()).address).toBe("10.1.3.2");
  await lab.apply(cloud(), "--yes");
  await on("c").run(["ip", "link", "set", "eth0", "address", old]);
});

test("the vpc pipeline carries it too", async () => {
  await lab.apply(cloud(VPC), "--yes");
  await expectWorking();
});
