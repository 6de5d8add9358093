// Guests that try to use the lab's metadata proxies in a neighbour's name. Each try first works without the check.
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { linkLocalOf } from "../../../src/addresses/mac.ts";
import { type Packet, TCP, Wire } from "../support/frames.ts";
import { type Background, exampleCloud, Lab, ROOT, waitFor } from "../support/lab.ts";

const METADATA = { 4: "169.254.169.254", 6: "fe80::a9fe:a9fe" };
const FAMILIES = [4, 6] as const;
/** The first is served by its router, and the second by its DHCP namespace. Both are on n1. */
const NETWORKS = ["routed", "island"];

/** Each network's ports. The last three have no guest, so that nobody else answers for their addresses. */
const ROLES = {
  near: { "binding:host_id": "n1", security_groups: ["client"] },
  far: { "binding:host_id": "n2", security_groups: ["client"] },
  open: { "binding:host_id": "n2", port_security_enabled: false },
  paired: { "binding:host_id": "n1", security_groups: ["all"] },
  "absent-open": {},
  "absent-paired": {},
  sub: { port_security_enabled: false },
};
const [VICTIMS, THIEVES] = [
  ["near", "far"],
  ["open", "paired"],
];

const SUBPORT_VLAN = 7;

const numberOf = (role: string) => 10 + Object.keys(ROLES).indexOf(role);
const macOf = (network: string, role: string) => `fa:16:3e:00:0${NETWORKS.indexOf(network)}:${numberOf(role)}`;
const addressOf = (network: string, role: string, family: 4 | 6) =>
  family === 4 ? `10.0.${NETWORKS.indexOf(network)}.${numberOf(role)}` : linkLocalOf(macOf(network, role));

function cloudWith(config: Record<string, object> = {}) {
  const { hosts, config: base } = exampleCloud();
  // So n2's guests stand on br-int as patch ports: routed-open behind its trunk's bridge, the others behind br-ply.
  hosts[1].config = { ovs: { policy_bridge: "br-ply" } };
  const sub_ports = [{ port_id: "routed-sub", segmentation_type: "vlan", segmentation_id: SUBPORT_VLAN }];
  const both = (direction: string) => ["IPv4", "IPv6"].map((ethertype) => ({ direction, ethertype }));
  const pairs = (network: string) => [
    { ip_address: "0.0.0.0/0" },
    { ip_address: "::/0" },
    { ip_address: addressOf(network, "near", 4), mac_address: macOf(network, "near") },
  ];
  return {
    config: {
      ...base,
      ...config,
      agent: { ...base.agent, ...config.agent },
      DEFAULT: { nova_metadata_host: "nova", enable_isolated_metadata: true, ...config.DEFAULT },
    },
    hosts,
    networks: NETWORKS.map((name) => ({ name })),
    subnets: NETWORKS.flatMap((network_id, index) => [
      { name: `${network_id}-v4`, network_id, cidr: `10.0.${index}.0/24` },
      { name: `${network_id}-v6`, network_id, cidr: `2001:db8:${index}::/64` },
    ]),
    trunks: [{ name: "trunk", port_id: "routed-open", sub_ports }],
    routers: [
      { name: "edge", interfaces: ["routed"], distributed: "enable_distributed_routing" in (config.agent ?? {}) },
    ],
    security_groups: [
      { name: "client", security_group_rules: both("egress") },
      { name: "all", stateful: false, security_group_rules: [...both("egress"), ...both("ingress")] },
    ],
    ports: NETWORKS.flatMap((network, index) =>
      Object.entries(ROLES).map(([role, fields]) => ({
        name: `${network}-${role}`,
        network_id: network,
        device_id: `vm-${role}`,
        mac_address: macOf(network, role),
        fixed_ips: [addressOf(network, role, 4), `10.0.${index}.1${numberOf(role)}`],
        ...(role === "paired" && { allowed_address_pairs: pairs(network) }),
        ...fields,
      })),
    ),
  };
}

let lab: Lab;
const captures = new Map<string, Background>();
const guest = (network: string, role: string) => lab.on(`${network}-${role}`);
const each = <T>(roles: string[], run: (network: string, role: string, family: 4 | 6) => Promise<T>) =>
  Promise.all(NETWORKS.flatMap((network) => roles.flatMap((role) => FAMILIES.map((one) => run(network, role, one)))));

async function prepare(network: string, role: string): Promise<void> {
  const machine = guest(network, role);
  const index = NETWORKS.indexOf(network);
  const borrowed = THIEVES.includes(role) ? FAMILIES.map((one) => addressOf(network, `absent-${role}`, one)) : [];
  for (const ip of [`10.0.${index}.1${numberOf(role)}`, ...borrowed])
    await machine.run(`ip address replace ${ip}/${ip.includes(":") ? "64 nodad" : 24} dev eth0`);
  await machine.run(`ip route replace ${METADATA[4]} via 10.0.${index}.${index + 1}`);
  const capture = machine.spawn(
    `tcpdump -lni eth0 --immediate-mode tcp and ( src ${METADATA[4]} or src ${METADATA[6]} )`,
  );
  captures.set(machine.name, capture);
  await capture.waitForOutput("listening on");
}

beforeAll(async () => {
  lab = await Lab.up(cloudWith(), { apply: true, static: true, hosts: ["nova"] });
  const nova = lab.on("nova").spawn([process.execPath, join(ROOT, "test/e2e/services/nova.ts")]);
  await nova.waitForOutput("listening");
  await Promise.all(NETWORKS.flatMap((network) => [...VICTIMS, ...THIEVES].map((role) => prepare(network, role))));
});
afterAll(() => lab?.down());

let lastPort = 20000;

/** One request from this address, with a source port of its own. */
async function ask(network: string, role: string, from: string, seconds: number, port = ++lastPort) {
  const to = from.includes(":")
    ? `TCP6:[${METADATA[6]}%eth0]:80,bind=[${from}%eth0]:${port}`
    : `TCP4:${METADATA[4]}:80,bind=${from}:${port}`;
  const script = `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat -t20 - '${to},connect-timeout=${seconds},shut-none'`;
  const { stdout } = await guest(network, role).try(["sh", "-c", script]);
  return { status: Number(stdout.split(" ")[1] ?? 0), instance: /"x-instance-id":"vm-([\w-]+)"/.exec(stdout)?.[1] };
}

/** The instance that Nova was told of. */
const nameGiven = (network: string, role: string, from: string) =>
  waitFor(async () => (await ask(network, role, from, 5)).instance, `an answer for ${network}-${role} at ${from}`, 30);

async function expectOwnNames(): Promise<void> {
  await each([...VICTIMS, ...THIEVES], async (network, role, family) => {
    expect(await nameGiven(network, role, addressOf(network, role, family))).toBe(role);
    if (family === 4)
      expect(await nameGiven(network, role, `10.0.${NETWORKS.indexOf(network)}.1${numberOf(role)}`)).toBe(role);
  });
}

async function expectNoBorrowedNames(): Promise<void> {
  await each(THIEVES, async (network, role, family) => {
    expect((await ask(network, role, addressOf(network, `absent-${role}`, family), 1)).status).toBe(0);
  });
}

/** Sets the proxies' neighbour entries for the victims, as poisoned ARP and ND would, or without a MAC removes them. */
async function poison(macIn?: (network: string) => string): Promise<void> {
  const { metadata_proxies: proxies } = await lab.on("n1").nucleon("metadata list");
  for (const [index, network] of NETWORKS.entries()) {
    const netns = proxies[index].namespace;
    const links: { ifname: string }[] = JSON.parse(await lab.on("n1").run("ip -json link", { netns }));
    const addresses = VICTIMS.flatMap((role) => FAMILIES.map((one) => addressOf(network, role, one)));
    const entries = links.flatMap(({ ifname }) =>
      ifname === "lo" ? [] : addresses.map((ip) => `${ip} dev ${ifname}`),
    );
    const lines = entries.map((entry) =>
      macIn ? `ip neigh replace ${entry} lladdr ${macIn(network)} nud permanent` : `ip neigh del ${entry}`,
    );
    await lab.on("n1").sh(lines.join(" && "), { netns });
  }
}

const hasSeen = (network: string, role: string, port: number): boolean =>
  captures.get(`${network}-${role}`)?.stdout.includes(`.${port}: `) ?? false;

/** Where the proxies are led to send the victims' replies, and the thief that this serves. */
const DIVERSIONS: [thief: string, macIn: (network: string) => string][] = [
  ["open", (network) => macOf(network, "open")],
  ["paired", (network) => macOf(network, "paired")],
  // The pair's MAC is a victim's own.
  ["paired", (network) => macOf(network, "near")],
  ["open", () => "ff:ff:ff:ff:ff:ff"],
];

/** Has the victims ask under each diversion, until the reply is seen. Returns for each request whether a thief saw it. */
async function overheard(until: "thief" | "victim"): Promise<boolean[]> {
  const requests: [network: string, thief: string, port: number][] = [];
  // The victims must keep the proxy's MAC, since its neighbour advertisements are diverted too.
  for (const network of NETWORKS)
    for (const role of VICTIMS) {
      await nameGiven(network, role, addressOf(network, role, 6));
      await guest(network, role).run(`ip neigh change ${METADATA[6]} dev eth0 nud permanent`);
    }
  for (const [thief, macIn] of DIVERSIONS) {
    await poison(macIn);
    await each(VICTIMS, async (network, role, family) => {
      const port = ++lastPort;
      requests.push([network, thief, port]);
      void ask(network, role, addressOf(network, role, family), 5, port);
      await waitFor(
        () => hasSeen(network, until === "thief" ? thief : role, port),
        `the IPv${family} reply for ${network}-${role}, sent to ${macIn(network)}`,
      );
    });
  }
  await poison();
  // A later reply to each thief shows that its capture is up to date.
  await each(THIEVES, async (network, role, family) => {
    const port = ++lastPort;
    await ask(network, role, addressOf(network, role, family), 15, port);
    await waitFor(() => hasSeen(network, role, port));
  });
  return requests.map((request) => hasSeen(...request));
}

/** Which hand-made frames of the open guest reach the paired one, which stands for any next hop. */
async function framesThatPass(): Promise<Record<string, boolean>> {
  const [from, to] = await Promise.all([Wire.of(guest("routed", "open")), Wire.of(guest("routed", "paired"))]);
  const frames = FAMILIES.flatMap((family): [string, Partial<Packet>][] => {
    const [own, other, sub] = ["open", "far", "sub"].map((role) => addressOf("routed", role, family));
    const dst = METADATA[family];
    return [
      [`own ${family}`, { src: own, dst }],
      [`borrowed ${family}`, { src: other, dst }],
      [`fragment ${family}`, { src: other, dst, fragment: true }],
      [`tagged ${family}`, { src: other, dst, vlan: 0 }],
      [`subport's own ${family}`, { src: sub, dst, vlan: SUBPORT_VLAN }],
      [`subport's borrowed ${family}`, { src: own, dst, vlan: SUBPORT_VLAN }],
      [`forged reply ${family}`, { src: dst, dst: addressOf("routed", "paired", family) }],
    ];
  });
  const common = { srcMac: from.mac, dstMac: to.mac, protocol: TCP, port: 80 };
  const packets = frames.map(([, packet]) => ({ ...common, sourcePort: ++lastPort, ...packet }) as Packet);
  const arrived = await from.sendTo(to, packets);
  for (const wire of [from, to]) wire.close();
  return Object.fromEntries(frames.map(([name], index) => [name, arrived[index] !== undefined]));
}

const passing = async () => Object.entries(await framesThatPass()).flatMap(([name, passes]) => (passes ? name : []));

const OWN_FRAMES = FAMILIES.flatMap((family) => [`own ${family}`, `subport's own ${family}`]);

/** Without a filter, so that no conntrack holds a lone fragment back. */
const NOOP = { securitygroup: { firewall_driver: "noop" } };

describe("without metadata_anti_spoofing", () => {
  const OFF = { DEFAULT: { metadata_anti_spoofing: false } };
  beforeAll(() => lab.apply(cloudWith(OFF)));

  test("a guest is answered in a neighbour's name", async () => {
    await each(THIEVES, async (network, role, family) => {
      expect(await nameGiven(network, role, addressOf(network, `absent-${role}`, family))).toBe(`absent-${role}`);
    });
  });

  test("a guest can get its neighbours' replies", async () => {
    expect(await overheard("thief")).not.toContain(false);
  });

  test("every hand-made frame passes", async () => {
    await lab.apply(cloudWith({ ...OFF, ...NOOP }), "--yes");
    const kinds = ["own", "borrowed", "fragment", "tagged", "subport's own", "subport's borrowed", "forged reply"];
    expect(await passing()).toEqual(FAMILIES.flatMap((family) => kinds.map((kind) => `${kind} ${family}`)));
  });
});

describe.each([
  ["the noop driver", NOOP],
  ["the standard pipeline", {}],
  ["the vpc pipeline", { agent: { pipeline: "vpc" } }],
])("with %s", (_, config) => {
  beforeAll(() => lab.apply(cloudWith(config), "--yes"));

  test("each guest is answered at each of its own addresses", expectOwnNames);

  test("a guest gets no answer in a neighbour's name", expectNoBorrowedNames);

  test("a reply reaches the owner of its address alone", async () => {
    expect(await overheard("victim")).not.toContain(true);
  });

  test("a hand-made frame passes only from the guest's own address", async () => {
    expect(await passing()).toEqual(OWN_FRAMES);
  });
});

test("trace tells of the check", async () => {
  const trace = (...flags: string[]) =>
    lab.on("n2").tryNucleon(["trace", "routed-open", METADATA[4], "--tcp", "80", ...flags]);
  expect(JSON.stringify(await trace("--source-ip", addressOf("routed", "far", 4)))).toContain(
    "metadata's anti-spoofing",
  );
  expect((await trace()).verdict).not.toBe("dropped");
});

describe("[metadata_rate_limiting]", () => {
  async function statuses(network: string, role: string, family: 4 | 6, count: number): Promise<number[]> {
    const answers: number[] = [];
    while (answers.length < count)
      answers.push((await ask(network, role, addressOf(network, role, family), 15)).status);
    return answers;
  }
  const limit = (options: object) =>
    lab.apply(
      cloudWith({ agent: { pipeline: "vpc" }, metadata_rate_limiting: { rate_limit_enabled: true, ...options } }),
    );
  const [LIMITED, FREE] = [
    [200, 200, 429],
    [200, 200, 200],
  ];

  test.each([
    [{ base_window_duration: 600, base_query_rate_limit: 2 }, [4]],
    [{ burst_window_duration: 600, burst_query_rate_limit: 2, ip_versions: 6 }, [6]],
    [{ base_window_duration: 600, base_query_rate_limit: 2, ip_versions: "4,6" }, [4, 6]],
  ])("%j limits each guest by itself, in IP versions %j", async (options, families) => {
    await limit(options);
    await each(VICTIMS, async (network, role, family) => {
      expect(await statuses(network, role, family, 3)).toEqual(families.includes(family) ? LIMITED : FREE);
    });
  });
});

test.each([{}, { pipeline: "vpc", enable_vpc_v2: true }])(
  "it holds behind a distributed router, with %j",
  async (agent) => {
    await lab.apply(cloudWith({ agent: { ...agent, enable_distributed_routing: true } }), "--yes");
    // The proxy has moved, and a router of flows leaves it to the DHCP server.
    for (const role of [...VICTIMS, ...THIEVES]) {
      const via = `10.0.0.${"enable_vpc_v2" in agent ? 2 : 1}`;
      await guest("routed", role).sh(`ip route replace ${METADATA[4]} via ${via}; ip neigh flush dev eth0 nud all`);
    }
    await expectOwnNames();
    await expectNoBorrowedNames();
    expect(await passing()).toEqual(OWN_FRAMES);
  },
);
