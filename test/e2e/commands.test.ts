import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, EXAMPLE, exampleCloud, Lab, type Machine } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;

const on = (name: string) => lab.on(name);
const setUp = (ip: string) =>
  `br setup --local-ip ${ip} --tunnel-types vxlan --datapath-type ${DATAPATH} --bridge-mappings physnet1:br-ex --uplink br-ex:eth-ex`;
const CLOUD = [
  "host add n1 --local-ip 198.51.100.11 --role dhcp,l3",
  "host add n2 --local-ip 198.51.100.12",
  "net add web --type vxlan --segment 100 --cidr 10.0.1.0/24 --mtu 1400",
  "net add db --type vxlan --segment 200 --cidr 10.0.2.0/24 --mtu 1400",
  "net add public --type flat --physnet physnet1 --external --cidr 203.0.113.0/24 --no-dhcp",
  "port add web1 --network web --ip 10.0.1.10 --mac fa:16:3e:00:01:10 --bind-host n1",
  "port add web2 --network web --ip 10.0.1.11 --mac FA:16:3E:00:01:11 --bind-host n2",
  "port add db1 --network db --ip 10.0.2.10 --mac fa:16:3e:00:02:10 --bind-host n2 --allowed-address 192.168.7.0/24",
];
const ON_N1 = [
  setUp("198.51.100.11"),
  ...CLOUD,
  "l3 router add edge --interface web --interface db --gateway public --gateway-ip 203.0.113.10",
  "l3 fip add 203.0.113.20 --port web2",
  "l3 route add 192.168.7.0/24 --via 10.0.2.10",
];

beforeAll(async () => {
  lab = await Lab.up(EXAMPLE);
  n1 = on("n1");
});
afterAll(() => lab?.down());

test("single commands build the example cloud", async () => {
  const build = async (node: Machine, commands: string[]) => {
    for (const command of commands) await node.nucleon(command);
  };
  await Promise.all([build(n1, ON_N1), build(on("n2"), [setUp("198.51.100.12"), ...CLOUD])]);
  await lab.lease();
  await Promise.all(["web2", "db1", "outside"].map((name) => on(name).listen(80)));
  expect(await on("web1").tcp("10.0.2.10", 80)).toBe("10.0.1.10");
  expect(await on("db1").tcp("203.0.113.1", 80)).toBe("203.0.113.10");
  expect(await on("outside").tcp("203.0.113.20", 80)).toBe("203.0.113.1");
  await on("db1").run("ip address add 192.168.7.7/32 dev lo");
  expect(await on("web1").ping("192.168.7.7")).toBe(true);
});

test("a second run of every command changes nothing", async () => {
  for (const command of [...ON_N1, "dhcp sync", "l3 sync"])
    expect((await n1.nucleon(command)).changes, command).toEqual([]);
});

test("--check, with any command, leaves the host and the stored state as they are", async () => {
  const everything = async () => [await n1.snapshot(), await n1.sh("cd /var/lib/nucleon; sha256sum *")];
  const before = await everything();
  const commands = [
    "br setup --veth",
    "net add more --cidr 10.0.3.0/24",
    "subnet add second --network web --cidr 10.0.4.0/24",
    "port add web3 --network web",
    "port remove web1",
    "host add n3 --local-ip 198.51.100.13",
    "l3 router add edge --no-snat",
    "l3 fip remove 203.0.113.20",
    "l3 route remove 192.168.7.0/24",
    "rollback",
    "teardown",
  ];
  for (const command of commands) expect((await n1.nucleon(`${command} --check`)).changed, command).toBe(true);
  expect(await everything()).toEqual(before);
});

test("add replaces the fields that are given, and keeps the others", async () => {
  await n1.nucleon("net add web --dns 192.0.2.53,192.0.2.54");
  await n1.nucleon("net add web --dns 192.0.2.55");
  expect((await n1.nucleon("subnet show web-v4")).subnet).toMatchObject({
    cidr: "10.0.1.0/24",
    dns_nameservers: ["192.0.2.55"],
  });
  expect((await n1.nucleon("net show web")).network).toMatchObject({ mtu: 1400, "provider:segmentation_id": 100 });

  await n1.nucleon("net add spare --cidr 10.0.8.0/24");
  await n1.nucleon("net add spare --type local --cidr 10.0.9.0/24");
  expect((await n1.nucleon("subnet show spare-v4")).subnet).toMatchObject({ gateway_ip: "10.0.9.1" });
  await n1.nucleon("net remove spare");
  expect((await n1.nucleon("subnet list")).subnets.map(({ name }) => name)).toEqual(["web-v4", "db-v4", "public-v4"]);
});

test("remove refuses what is in use and names the user; what is not there is no change", async () => {
  for (const [command, user] of [
    ["net remove web", "port web1"],
    ["port remove web2", "203.0.113.20"],
    ["l3 router remove edge", "203.0.113.20"],
    ["host remove n2", "port web2"],
  ])
    expect(await n1.tryNucleon(command)).toMatchObject({
      status: 2,
      error: { code: "in-use", message: expect.stringContaining(user) },
    });
  expect((await n1.nucleon("net remove nowhere")).changed).toBe(false);
  expect(await n1.tryNucleon("net show wbe")).toMatchObject({ status: 2, error: { hint: 'Did you mean "web"?' } });
});

test("a file takes over what commands made without losing a packet, and prunes only its own", async () => {
  await n1.nucleon("net add mine --cidr 10.0.5.0/24");
  const ping = await on("outside").startPing("203.0.113.20");
  await lab.apply(EXAMPLE);
  expect((await ping.stop()).lost).toBe(0);
  expect(await n1.tryNucleon("net add web --mtu 1300")).toMatchObject({
    status: 2,
    error: { message: expect.stringContaining("cloud file") },
  });
  expect((await n1.nucleon("port add extra --network web")).changed).toBe(true);

  await lab.apply({ ...exampleCloud(), floatingips: [] });
  expect((await n1.nucleon("l3 fip list")).floatingips).toEqual([]);
  expect((await n1.nucleon("net list")).networks.map(({ name, source }) => `${name} ${source}`)).toEqual([
    "public file",
    "web file",
    "db file",
    "mine command",
  ]);
});

test("dhcp sync and l3 sync take only their own part of a file", async () => {
  const namespaces = async () => (await n1.run("ip netns")).match(/^q[a-z]+/gm)?.sort();
  await n1.nucleon("teardown --yes");
  await n1.nucleon(["dhcp", "sync", EXAMPLE]);
  expect(await namespaces()).toEqual(["qdhcp", "qdhcp"]);
  await n1.nucleon("teardown --yes");
  await n1.nucleon(["l3", "sync", EXAMPLE]);
  expect(await namespaces()).toEqual(["qrouter"]);
  await n1.nucleon(["dhcp", "sync", EXAMPLE]);
  expect(await namespaces()).toEqual(["qdhcp", "qdhcp", "qrouter"]);
  await n1.nucleon([
    "l3",
    "sync",
    lab.file("no-routers.yaml", { ...exampleCloud(), routers: [], floatingips: [], ports: [] }),
  ]);
  expect(await namespaces()).toEqual(["qdhcp", "qdhcp"]);
  expect((await n1.nucleon("port show web1")).port.name).toBe("web1");
});

test("a port forwarding is l3 sync's to prune, and not dhcp sync's", async () => {
  const fileWith = (port_forwardings: object[]) => {
    const cloud = exampleCloud();
    cloud.floatingips.push({ floating_ip_address: "203.0.113.21", floating_network_id: "public", port_forwardings });
    return lab.file("forwardings.yaml", cloud);
  };
  const countAfter = async (topic: string, forwardings: object[]) => {
    await n1.nucleon([topic, "sync", fileWith(forwardings)]);
    return (await n1.nucleon("l3 forward list")).port_forwardings.length;
  };
  const http = { protocol: "tcp", external_port: 8080, internal_port_id: "web1", internal_port: 80 };
  expect(await countAfter("dhcp", [http])).toBe(0);
  expect(await countAfter("l3", [http])).toBe(1);
  expect(await countAfter("dhcp", [])).toBe(1);
  expect(await countAfter("l3", [])).toBe(0);
});
