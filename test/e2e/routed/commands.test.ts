// The same racks, made by single commands, and then by our server.
import { afterAll, beforeAll, expect, test } from "vitest";
import { LabServer, set } from "../server/server.ts";
import { Lab } from "../support/lab.ts";
import { rackCloud } from "./cloud.ts";

const cloud = rackCloud();
cloud.hosts.pop();
cloud.ports.pop();

let lab: Lab;
beforeAll(async () => {
  lab = await Lab.up(cloud);
});
afterAll(() => lab?.down());

const everywhere = (command: string) => Promise.all(lab.nodes.map((node) => node.nucleon(command)));

test("commands make a routed network, and refuse what would strand a guest", async () => {
  await Promise.all(
    lab.nodes.map((node, at) =>
      node.nucleon(`br setup --bridge-mappings rack${at + 1}:br-rack --uplink br-rack:eth-rack`),
    ),
  );
  for (const command of [
    "host add n1 --role dhcp --physnet rack1",
    "host add n2 --role dhcp --physnet rack2",
    "net add racks --type vlan --physnet rack1 --segment 101",
    "segment add rack2 --network racks --physnet rack2 --segment 102",
    "subnet add rack1-v4 --network racks --segment racks --cidr 10.1.1.0/24",
    "subnet add rack2-v4 --network racks --segment rack2 --cidr 10.1.2.0/24",
    "port add a --network racks --ip 10.1.1.10 --bind-host n1",
    "port add b --network racks --ip 10.1.2.10 --bind-host n2",
  ])
    await everywhere(command);
  expect((await Promise.all(["a", "b"].map((name) => lab.on(name).lease()))).map(({ address }) => address)).toEqual([
    "10.1.1.10",
    "10.1.2.10",
  ]);
  await lab.on("a").ping("10.1.2.10");

  const n1 = lab.on("n1");
  expect((await n1.nucleon("segment list")).segments).toMatchObject([
    { name: "racks", hosts: ["n1"] },
    { name: "rack2", hosts: ["n2"] },
  ]);
  expect((await n1.nucleon("segment add rack2 --segment 102")).changes).toEqual([]);
  for (const [command, reason] of [
    ["port add a --bind-host n2", "its address lives on segment racks"],
    ["segment remove rack2", "in use by subnet rack2-v4"],
    ["host add n2 --physnet rack9", "host n2 is on no segment"],
  ])
    expect((await n1.try(`nucleon ${command}`)).stderr).toContain(reason);
  for (const command of ["port remove a", "port remove b", "net remove racks"]) await everywhere(command);
  expect((await n1.nucleon("segment list")).segments).toEqual([]);
});

test("our server imports it, and gives a port its address once it is bound", async () => {
  const n2 = lab.on("n2");
  await n2.nucleon("teardown --yes");
  const server = await LabServer.on(lab, "n2");
  const unbound = { ...cloud, ports: [{ name: "b", network_id: "racks" }] };
  expect(await server.command("import", lab.file("cloud.yaml", unbound))).toMatchObject({ status: 0 });
  await server.start(
    "--with-agents",
    ...set({ "ovs.bridge_mappings": "rack2:br-rack", "ovs.uplinks": "br-rack:eth-rack" }),
  );
  await server.daemon.waitForOutput('"event":"ready"');

  const [waiting] = await server.admin.list("ports?name=b");
  expect(waiting).toMatchObject({ ip_allocation: "deferred", fixed_ips: [] });
  const port = await server.admin.update("ports", waiting.id, { "binding:host_id": "n2" });
  await expect.poll(() => server.admin.list("ports?name=b"), { timeout: 60_000 }).toMatchObject([{ status: "ACTIVE" }]);
  expect(await lab.on("b").lease()).toMatchObject({
    address: port.fixed_ips[0].ip_address,
    routes: expect.arrayContaining([{ destination: "10.1.1.0/24", nexthop: "10.1.2.1" }]),
  });
  await lab.on("b").ping("10.1.1.1");
});
