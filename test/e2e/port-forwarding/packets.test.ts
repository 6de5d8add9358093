import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { named } from "../dvr/cloud.ts";
import { traceFrom } from "../inspect/cloud.ts";
import { Lab, waitFor } from "../support/lab.ts";
import { forwarding, forwardingCloud, ROUTINGS, type Routing, SHARED } from "./cloud.ts";

const [OUTSIDE, GATEWAY, WEB2_FLOATING] = ["203.0.113.1", "203.0.113.10", "203.0.113.20"];
const PROTOCOLS = ["tcp", "udp"] as const;
/** db2 answers on each with the port's number. */
const NUMBERED = [7000, 7001, 7002];

const FORWARDINGS = [
  ...PROTOCOLS.flatMap((protocol) => [
    forwarding(protocol, 8080, "db2", 80),
    forwarding(protocol, 8081, "web2", 80),
    forwarding(protocol, "9000:9002", "db2", "7000:7002"),
    forwarding(protocol, "7000:7002", "db1", "7000:7002"),
    forwarding(protocol, "9100:9102", "web1", 80),
  ]),
  forwarding("tcp", 8082, "db2", 81),
  forwarding("udp", 5000, "db2", 5000),
];

/** db2's security group lets in everything but TCP port 81. */
function cloudOf(routing: Routing, forwardings = FORWARDINGS) {
  const cloud = forwardingCloud(routing, forwardings);
  const tcp = (port_range_min: number, port_range_max: number) => ({ protocol: "tcp", port_range_min, port_range_max });
  const ingress = [tcp(1, 80), tcp(82, 65535), { protocol: "udp" }].map((rule) => ({ direction: "ingress", ...rule }));
  cloud.security_groups = [{ name: "db", security_group_rules: [...ingress, { direction: "egress" }] }];
  named(cloud.ports, "db2").security_groups = ["db"];
  return cloud;
}

let lab: Lab;
const on = (name: string) => lab.on(name);
const everywhere = (command: string) => Promise.all(lab.nodes.map((node) => node.nucleon(command)));

async function serve(name: string, ...addresses: string[]): Promise<void> {
  await on(name)
    .spawn(["socat", "-dd", "-b65000", "-t10", ...addresses])
    .waitForOutput(/listening on|receiving on/);
}

beforeAll(async () => {
  lab = await Lab.up(cloudOf("central"), { static: true });
  await Promise.all([
    ...["web1", "web2", "db1", "db2"].flatMap((name) => PROTOCOLS.map((protocol) => on(name).listen(80, protocol))),
    ...[81, 82, 83].map((port) => on("db2").listen(port)),
    on("outside").listen(80),
    // The lab's wires take more than the external network does.
    on("outside").run("ip link set eth0 mtu 1500"),
    ...["db1", "db2"].flatMap((name) =>
      NUMBERED.flatMap((port) =>
        ["TCP-LISTEN", "UDP-RECVFROM"].map((kind) =>
          serve(name, `${kind}:${port},fork`, `SYSTEM:read -r _; echo ${name}-${port}`),
        ),
      ),
    ),
    on("db2").echoUdp(5000),
  ]);
});
afterAll(() => lab?.down());

/** What a port of the floating IP answers, over TCP and over UDP. */
const answers = (from: string, port: number) =>
  Promise.all(PROTOCOLS.map((protocol) => on(from)[protocol](SHARED, port)));

async function gatewayNamespace(routing: Routing): Promise<string> {
  const { router } = await on("n1").nucleon("l3 router show edge");
  return `${routing === "central" ? "qrouter" : "snat"}-${router.id}`;
}

/** The external port of each established TCP connection that the gateway tracks. */
async function trackedPorts(routing: Routing): Promise<number[]> {
  const netns = await gatewayNamespace(routing);
  const entries = await on("n1").run(`conntrack -L -p tcp --state ESTABLISHED -d ${SHARED}`, { netns });
  return [...entries.matchAll(/^.*? dport=(\d+)/gm)].map(([, port]) => Number(port)).sort();
}

/** Who connects to which port, and the source address that the VM sees. */
const PATHS: [label: string, from: string, port: number, seenAs: string][] = [
  ["from outside", "outside", 8080, OUTSIDE],
  ["from the VM's own network", "db1", 8080, GATEWAY],
  ["from the VM itself", "db2", 8080, GATEWAY],
  ["from the router's other network", "web1", 8080, GATEWAY],
  ["from a VM with a floating IP", "web2", 8080, WEB2_FLOATING],
  ["from outside to a VM with a floating IP", "outside", 8081, OUTSIDE],
  ["from a neighbour to a VM with a floating IP", "web1", 8081, GATEWAY],
  ["from a VM with a floating IP to itself", "web2", 8081, WEB2_FLOATING],
];

describe.each(ROUTINGS)("on a %s router", (routing) => {
  test("the first forwarding makes the router announce the floating IP, and a second apply changes nothing", async () => {
    await lab.apply(cloudOf(routing, []), "--yes");
    expect(await on("outside").tcp(WEB2_FLOATING, 80)).toBe(OUTSIDE);
    const wrongMac = "02:00:00:00:00:01";
    await on("outside").run(`ip neigh replace ${SHARED} lladdr ${wrongMac} dev eth0 nud stale`);
    await lab.apply(cloudOf(routing));
    await waitFor(async () => (await on("outside").run(`ip neigh show ${SHARED}`)).includes("lladdr fa:16:3e"));

    await on("outside").run("ip neigh flush all");
    expect(await on("outside").ping(SHARED)).toBe(true);
    expect((await lab.apply(cloudOf(routing))).flatMap(({ changes }) => changes)).toEqual([]);
  });

  test.each(PATHS)("forwards %s", async (_, from, port, seenAs) => {
    expect(await answers(from, port)).toEqual([seenAs, seenAs]);
  });

  test("a VM's own floating IP still works both ways", async () => {
    expect(await on("outside").tcp(WEB2_FLOATING, 80)).toBe(OUTSIDE);
    expect(await on("web2").tcp(OUTSIDE, 80)).toBe(WEB2_FLOATING);
  });

  test("maps a range port by port, or onto one port", async () => {
    for (const [offset, port] of NUMBERED.entries()) {
      expect(await answers("outside", 9000 + offset)).toEqual([`db2-${port}`, `db2-${port}`]);
      expect(await answers("outside", port)).toEqual([`db1-${port}`, `db1-${port}`]);
      expect(await answers("outside", 9100 + offset)).toEqual([OUTSIDE, OUTSIDE]);
    }
  });

  test("one client port reaches several ports of a range at once", async () => {
    const clients = [9000, 9001, 9100, 9101].flatMap((port) =>
      ["TCP", "UDP"].map((kind) =>
        on("outside").spawn([
          "socat",
          "-",
          `${kind}:${SHARED}:${port},bind=:${20000 + ROUTINGS.indexOf(routing)},reuseaddr`,
        ]),
      ),
    );
    for (const client of clients) {
      client.write("hello\n");
      await client.waitForOutput("\n");
    }
    await Promise.all(clients.map((client) => client.stop("SIGKILL")));
    const expected = ["db2-7000", "db2-7001", "ffff:cb00:7101", "ffff:cb00:7101"];
    expect(clients.map(({ stdout }) => stdout)).toEqual(
      expected.flatMap((text) => Array(2).fill(expect.stringContaining(text))),
    );
  });

  test.each(["outside", "db1"])("a fragmented datagram from %s gets there and back", async (from) => {
    const datagram = `${"0123456789".repeat(400)}\n`;
    const client = on(from).spawn(["socat", "-b65000", "-", `UDP:${SHARED}:5000`]);
    client.write(datagram);
    await client.waitForOutput(datagram, 15).finally(() => client.stop("SIGKILL"));
    expect(client.stdout).toBe(datagram);
  });

  test("other ports reach neither a VM nor the router, and security groups hold", async () => {
    const netns = await gatewayNamespace(routing);
    const services = await Promise.all(PROTOCOLS.map((protocol) => on("n1").listen(2222, protocol, { netns })));
    for (const protocol of PROTOCOLS) expect(await on("outside")[protocol](GATEWAY, 2222)).toBe(OUTSIDE);

    const attempts = ["outside", "db1"].flatMap((from) =>
      [80, 2222, 8082, 9003].flatMap((port) =>
        PROTOCOLS.map((protocol) => on(from)[protocol](SHARED, port, { seconds: 1 })),
      ),
    );
    expect((await Promise.all(attempts)).filter(Boolean)).toEqual([]);
    for (const service of services) await service.stop();

    const open = cloudOf(routing);
    open.security_groups[0].security_group_rules.push({ direction: "ingress", protocol: "tcp" });
    await lab.apply(open, "--yes");
    expect(await on("outside").tcp(SHARED, 8082)).toBe(OUTSIDE);
    await lab.apply(cloudOf(routing), "--yes");
  });

  test("trace tells the way", async () => {
    const trace = (node: string, from: string, port: number) => traceFrom(lab, node, `${from} ${SHARED} --tcp ${port}`);
    const shifted = await trace("n1", OUTSIDE, 9001);
    expect(shifted).toMatchObject({
      verdict: "delivered",
      last_seen: { source_ip: OUTSIDE, destination_ip: "10.0.2.11" },
    });
    expect(JSON.stringify(shifted.steps)).toContain("10.0.2.11 port 7001");
    expect(await trace("n2", "db1", 8080)).toMatchObject({ verdict: "delivered", last_seen: { source_ip: GATEWAY } });
    expect((await trace("n1", OUTSIDE, 8082)).summary).toContain("may not enter port db2");
    expect((await trace("n1", OUTSIDE, 9003)).summary).toContain("rejects it");
  });

  test("a forwarding that a command adds and removes takes only its own connections along", async () => {
    const add = (external: number, internal: number) =>
      everywhere(
        `l3 forward add ${SHARED} --protocol tcp --external-port ${external} --port db2 --internal-port ${internal}`,
      );
    const remove = (external: number) =>
      everywhere(`l3 forward remove ${SHARED} --protocol tcp --external-port ${external}`);
    await add(8090, 82);
    await add(8091, 83);
    const [removed, ...others] = await Promise.all([
      on("outside").stream(SHARED, 8090),
      on("outside").stream(SHARED, 8091),
      on("db1").stream(SHARED, 8091),
    ]);
    const before = await trackedPorts(routing);
    expect(before).toEqual(expect.arrayContaining([8090, 8091]));
    expect(await removed.echoes()).toBe(true);

    await remove(8090);
    // conntrack would pick a flushed connection up again, so the echoes alone would not show that it was left alone.
    expect(await trackedPorts(routing)).toEqual(before.filter((port) => port !== 8090));
    expect(await removed.echoes(2)).toBe(false);
    for (const stream of others) expect(await stream.echoes()).toBe(true);
    await Promise.all([remove(8091), ...[removed, ...others].map((stream) => stream.close())]);
  });

  test("a UDP client follows a forwarding to its new VM", async () => {
    const client = on("outside").spawn(["socat", "-", `UDP:${SHARED}:9001`]);
    client.write("hello\n");
    await client.waitForOutput("db2-7001");
    await lab.apply(cloudOf(routing, [forwarding("udp", "9000:9002", "db1", "7000:7002")]), "--yes");
    client.write("hello\n");
    await client.waitForOutput("db1-7001").finally(() => client.stop("SIGKILL"));
    expect(client.stdout).toBe("db2-7001\ndb1-7001\n");
  });

  test("every path works without SNAT", async () => {
    const cloud = cloudOf(routing);
    cloud.routers[0].external_gateway_info.enable_snat = false;
    await lab.apply(cloud, "--yes");
    for (const [label, from, port, seenAs] of PATHS) expect(await answers(from, port), label).toEqual([seenAs, seenAs]);
  });

  test("the floating IP falls silent with its last forwarding", async () => {
    const stream = await on("outside").stream(SHARED, 8080);
    await lab.apply(cloudOf(routing, []), "--yes");
    expect(await Promise.all([stream.echoes(1), on("outside").ping(SHARED, { seconds: 1 })])).toEqual([false, false]);
    await stream.close();
    expect(await on("outside").tcp(WEB2_FLOATING, 80)).toBe(OUTSIDE);
  });
});

test("through a root helper, removing a range ends its connections and no others", async () => {
  const [range, single] = [forwarding("tcp", "9100:9102", "web1", 80), forwarding("tcp", 9103, "web1", 81)];
  await Promise.all([lab.apply(cloudOf("central", [range, single]), "--yes"), on("web1").listen(81)]);
  const streams = await Promise.all([9100, 9102, 9103].map((port) => on("outside").stream(SHARED, port)));
  expect(await trackedPorts("central")).toEqual([9100, 9102, 9103]);

  const helper = ["--set", "agent.root_helper=env", "--set", "DEFAULT.ip_lib_force_root=true"];
  await on("n1").nucleon(["apply", lab.file("less.yaml", cloudOf("central", [single])), "--yes", ...helper]);
  expect(await trackedPorts("central")).toEqual([9103]);
  expect(await Promise.all(streams.map((stream) => stream.echoes(5)))).toEqual([false, false, true]);
});
