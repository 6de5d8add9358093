// Port forwarding to VMs that also have a floating IP of their own, on routers that translate it on the VM's node.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { named } from "../dvr/cloud.ts";
import { type Background, DATAPATH, Lab, waitFor } from "../support/lab.ts";
import { plainAddress } from "../support/machine.ts";
import { forwarding, forwardingCloud, type Routing, SHARED } from "./cloud.ts";

const [OUTSIDE, GATEWAY] = ["203.0.113.1", "203.0.113.10"];
const PROTOCOLS = ["tcp", "udp"] as const;
/** web1 is on the l3 host. `shift` is what a forwarding adds to the VM's port. */
const VMS = [
  { vm: "web1", own: "203.0.113.22", shift: 10000 },
  { vm: "web2", own: "203.0.113.20", shift: 20000 },
] as const;
const [, WEB2] = VMS;
const ECHO = 5000;
/** Forwarded ports on which nothing listens. */
const UNUSED = { first: 6001, last: 6020 };

const FORWARDINGS = VMS.flatMap(({ vm, shift }) =>
  PROTOCOLS.flatMap((protocol) => [
    ...[80, ECHO].map((port) => forwarding(protocol, shift + port, vm, port)),
    forwarding(protocol, `${shift + UNUSED.first}:${shift + UNUSED.last}`, vm, `${UNUSED.first}:${UNUSED.last}`),
  ]),
);

type Setup = [routing: Routing, firewall: string];

/** web2 has a security group, which knows its clients by address. */
function cloudOf([routing, firewall_driver]: Setup, forwardings = FORWARDINGS, clients = "203.0.113.0/24") {
  const cloud = forwardingCloud(routing, forwardings);
  cloud.config.securitygroup = { firewall_driver };
  cloud.floatingips.push({ floating_ip_address: VMS[0].own, floating_network_id: "public", port_id: "web1" });
  const security_group_rules = [{ direction: "ingress", remote_ip_prefix: clients }, { direction: "egress" }];
  cloud.security_groups = [{ name: "clients", security_group_rules }];
  for (const port of cloud.ports) port.security_groups = port === named(cloud.ports, "web2") ? ["clients"] : undefined;
  return cloud;
}

const SETUPS: Setup[] = [
  ["distributed", "openvswitch"],
  ["vpc", "openvswitch"],
  ["distributed", "iptables_hybrid"],
];

describe.each(SETUPS)("on a %s router with the %s firewall", (...setup) => {
  let lab: Lab;
  const on = (name: string) => lab.on(name);
  const apply = (forwardings = FORWARDINGS, clients?: string) =>
    lab.apply(cloudOf(setup, forwardings, clients), "--yes");
  const applyOn = (node: string, ...flags: string[]) =>
    on(node).nucleon(["apply", lab.file("next.yaml", cloudOf(setup)), "--yes", ...flags]);

  /** A connected socket, which takes replies only from the address and port that it called. */
  function connect(from: string, address: string): Background {
    const client = on(from).spawn(["socat", "-b65000", "-", address]);
    onTestFinished(() => client.stop("SIGKILL").then(() => {}));
    return client;
  }

  let sent = 0;
  async function echoes(client: Background, { size = 0, seconds = 15 } = {}): Promise<boolean> {
    const line = `${`line ${++sent} `.padEnd(size, "x")}\n`;
    client.write(line);
    await client.waitForOutput(line, seconds).catch(() => {});
    return client.stdout.includes(line);
  }

  beforeAll(async () => {
    lab = await Lab.up(cloudOf(setup), { static: true });
    await apply();
    // The lab's wires take more than the external network does.
    await on("outside").run("ip link set eth0 mtu 1500");
    // A vpc router splits a fragment into a full and a tiny one, which userspace conntrack drops for web2's security group.
    if (setup[0] === "vpc" && DATAPATH === "netdev")
      await on("outside").run(`ip route add ${WEB2.own} dev eth0 mtu 1400`);
    await Promise.all(
      ["web1", "web2", "outside"].flatMap((name) => [
        ...PROTOCOLS.map((protocol) => on(name).listen(80, protocol)),
        on(name).echoUdp(ECHO),
      ]),
    );
  });
  afterAll(() => lab?.down());

  describe.each(VMS)("$vm", ({ vm, own, shift }) => {
    test.each([["outside", OUTSIDE], ["db2", GATEWAY], ...VMS.map((one) => [one.vm, one.own])])(
      "answers %s on one port by both addresses",
      async (from, seenAs) => {
        const answers = PROTOCOLS.flatMap((protocol) => [
          on(from)[protocol](SHARED, shift + 80),
          on(from)[protocol](own, 80),
        ]);
        expect(new Set(await Promise.all(answers))).toEqual(new Set([seenAs]));
      },
    );

    test.each(["outside", "db2"])("echoes fragmented datagrams from %s by both addresses", async (from) => {
      for (const address of [`${own}:${ECHO}`, `${SHARED}:${shift + ECHO}`])
        expect(await echoes(connect(from, `UDP:${address}`), { size: 4000 }), address).toBe(true);
    });

    test("calls out by its own floating IP, also from a forwarded TCP port and in fragments", async () => {
      const client = connect(vm, `TCP:${OUTSIDE}:80,bind=:${UNUSED.first}`);
      expect(await echoes(client)).toBe(true);
      expect(await on("outside").run("ss -Htn sport = :80")).toContain(`${own}]:${UNUSED.first}`);
      expect(await on(vm).udp(OUTSIDE, 80)).toBe(own);
      expect(await echoes(connect(vm, `UDP:${OUTSIDE}:${ECHO}`), { size: 4000 })).toBe(true);
    });

    test("refuses a closed port by both addresses", async () => {
      for (const address of [`${own}:${UNUSED.last}`, `${SHARED}:${shift + UNUSED.last}`])
        for (const kind of ["TCP", "UDP"]) {
          const client = connect("outside", `${kind}:${address}`);
          client.write("hello\n");
          await expect.poll(() => client.stderr, { timeout: 15_000, message: address }).toContain("Connection refused");
        }
    });
  });

  test("a second apply changes nothing", async () => {
    expect((await lab.apply(cloudOf(setup))).flatMap(({ changes }) => changes)).toEqual([]);
  });

  test("the security group sees the client's address", async () => {
    await apply(FORWARDINGS, OUTSIDE);
    expect(await on("outside").tcp(SHARED, WEB2.shift + 80)).toBe(OUTSIDE);
    expect(await on("db2").tcp(SHARED, WEB2.shift + 80, { seconds: 1 })).toBeUndefined();
  });

  test("the own floating IP's connections outlive the first forwarding and the removal of the last", async () => {
    await apply([]);
    // In those that the VM opens, it speaks first: so conntrack could not pick them up again unnoticed.
    const clients = VMS.flatMap(({ vm, own }) => [
      connect("outside", `TCP:${own}:80`),
      connect("outside", `UDP:${own}:${ECHO}`),
      connect(vm, `TCP:${OUTSIDE}:80,bind=:${UNUSED.first + 1}`),
      connect(vm, `UDP:${OUTSIDE}:${ECHO},bind=:${UNUSED.first + 1}`),
    ]);
    const allEcho = async () => {
      for (const [index, client] of clients.entries()) expect(await echoes(client), `client ${index}`).toBe(true);
    };
    await allEcho();
    await apply();
    await allEcho();
    const forwarded = VMS.map(({ shift }) => connect("outside", `TCP:${SHARED}:${shift + 80}`));
    for (const client of forwarded) expect(await echoes(client)).toBe(true);

    await apply([]);
    await allEcho();
    expect(await Promise.all(forwarded.map((client) => echoes(client, { seconds: 1 })))).toEqual([false, false]);
  });

  test.each([
    ["directly", []],
    ["through a root helper", ["--set", "agent.root_helper=env", "--set", "DEFAULT.ip_lib_force_root=true"]],
  ])("a UDP client is answered once the VM's node has applied too, %s", async (_, flags) => {
    await apply([]);
    await applyOn("n1");
    const client = connect("outside", `UDP:${SHARED}:${WEB2.shift + ECHO}`);
    expect(await echoes(client, { seconds: 1 })).toBe(false);
    await applyOn("n2", ...flags);
    expect(await echoes(client)).toBe(true);
    expect((await applyOn("n2", ...flags)).changes).toEqual([]);
  });

  test("UDP that the VM starts from a forwarded port leaves by SNAT, until the forwarding is removed", async () => {
    await apply();
    const client = connect("web2", `UDP:${OUTSIDE}:80,bind=:${UNUSED.first + 2}`);
    const seenAs = async (): Promise<string> => {
      const before = client.stdout.length;
      client.write("hello\n");
      await waitFor(() => client.stdout.length > before && client.stdout.endsWith("\n"), "a reply");
      return plainAddress(client.stdout.slice(before).trim());
    };
    expect(await seenAs()).toBe(GATEWAY);
    await apply([]);
    expect(await seenAs()).toBe(WEB2.own);
  });
});
