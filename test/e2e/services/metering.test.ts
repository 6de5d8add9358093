import { afterAll, beforeAll, expect, test } from "vitest";
import { exampleCloud, Lab, waitFor } from "../support/lab.ts";

const [OUTSIDE, EXCLUDED, OUTSIDE6] = ["203.0.113.1", "203.0.113.200", "2001:db8:ff::1"];

function meteredCloud(kind: "central" | "distributed" | "flows" = "central") {
  const cloud = exampleCloud();
  cloud.config.agent.enable_distributed_routing = true;
  const [edge] = cloud.routers;
  Object.assign(edge, { project_id: "ours", distributed: kind !== "central" });
  cloud.subnets.push(
    { name: "public-v6", network_id: "public", cidr: "2001:db8:ff::/64", enable_dhcp: false },
    { name: "web-v6", network_id: "web", cidr: "2001:db8:1::/64", enable_dhcp: false },
  );
  cloud.ports[0].fixed_ips.push("2001:db8:1::10");
  if (kind === "flows") {
    Object.assign(cloud.config.agent, { pipeline: "vpc", enable_vpc_v2: true });
    cloud.subnets.splice(-2);
    cloud.ports[0].fixed_ips.pop();
  } else {
    edge.interfaces.push("web-v6");
    edge.external_gateway_info.external_fixed_ips.push("2001:db8:ff::10");
  }
  cloud.metering_labels = [
    { name: "out", project_id: "ours" },
    { name: "in" },
    { name: "theirs", project_id: "theirs" },
  ];
  cloud.metering_label_rules = [
    { metering_label_id: "out", direction: "egress" },
    { metering_label_id: "out", direction: "egress", source_ip_prefix: "10.0.1.0/24" },
    { metering_label_id: "out", direction: "egress", destination_ip_prefix: EXCLUDED, excluded: true },
    { metering_label_id: "in", direction: "ingress", source_ip_prefix: OUTSIDE, destination_ip_prefix: "10.0.1.0/24" },
    { metering_label_id: "theirs", direction: "egress" },
  ];
  return cloud;
}

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(meteredCloud(), { apply: true, static: true });
  await on("outside").sh(`ip address add ${EXCLUDED}/24 dev eth0; ip route add 2001:db8:1::/64 via 2001:db8:ff::10`);
});
afterAll(() => lab?.down());

type Totals = Record<string, [packets: number, bytes: number]>;

/** Each label's count, summed over the nodes. */
async function totals(): Promise<Totals> {
  const sums: Totals = {};
  for (const { metering_labels } of await Promise.all(lab.nodes.map((node) => node.nucleon("meter show"))))
    for (const { name, packets, bytes } of metering_labels)
      sums[name] = [(sums[name]?.[0] ?? 0) + packets, (sums[name]?.[1] ?? 0) + bytes];
  return sums;
}

/** The switch hands over its counts a moment later. */
async function settledTotals(): Promise<Totals> {
  for (const node of lab.nodes) await node.run("ovs-appctl revalidator/wait");
  for (const node of lab.nodes) await node.run("ovs-appctl revalidator/wait");
  return totals();
}

/** What five echoes of 1,000 bytes add to the labels that they change. */
async function counted(guest: string, ip: string): Promise<Totals> {
  const size = 1000 - (ip.includes(":") ? 48 : 28);
  expect(await on(guest).ping(ip)).toBe(true);
  const before = await settledTotals();
  expect(await on(guest).run(`ping -n -c5 -i0.01 -W10 -s${size} ${ip}`)).toContain(" 5 received");
  const growth = Object.entries(await settledTotals()).map(([name, now]) => [
    name,
    now.map((value, at) => value - before[name][at]),
  ]);
  return Object.fromEntries(growth.filter(([, [packets]]) => packets !== 0));
}

const FIVE = [5, 5000];

test.each([
  ["by SNAT, once although two rules fit", "web1", OUTSIDE, { out: FIVE, in: FIVE }],
  ["by a floating IP", "web2", OUTSIDE, { out: FIVE, in: FIVE }],
  ["from a subnet that only one label names", "db1", OUTSIDE, { out: FIVE }],
  ["in IPv6", "web1", OUTSIDE6, { out: FIVE }],
  ["to an excluded address", "web1", EXCLUDED, {}],
  ["between the router's own subnets", "web1", "10.0.2.10", {}],
])("a central router counts exactly what goes %s", async (_, guest, ip, expected) => {
  expect(await counted(guest, ip)).toEqual(expected);
});

test("a transfer's count is what the receiver's kernel took in", async () => {
  const sink = on("outside").spawn("socat -dd -u TCP-LISTEN:5000 OPEN:/dev/null");
  await sink.waitForOutput("listening on");
  await on("outside").run("iptables -A INPUT -p tcp --dport 5000");
  const before = await totals();
  await on("web1").sh(`head -c 2000000 /dev/zero | socat -u - TCP:${OUTSIDE}:5000`);
  await sink.exited;
  await waitFor(
    async () => {
      const received = /\[(\d+):(\d+)\] -A INPUT/
        .exec(await on("outside").run("iptables-save -c"))
        ?.slice(1)
        .map(Number);
      const { out } = await totals();
      expect(out.map((value, at) => value - before.out[at])).toEqual(received);
      return (received?.[1] ?? 0) > 2_000_000;
    },
    "the two counts to agree",
    20,
  );
});

test("totals survive the same apply, other rules, and a router that goes and returns", async () => {
  const before = await totals();
  expect((await lab.apply(meteredCloud())).flatMap(({ changes }) => changes)).toEqual([]);
  const edited = meteredCloud();
  edited.metering_label_rules = [{ metering_label_id: "out", direction: "ingress", remote_ip_prefix: "10.0.2.0/24" }];
  await lab.apply(edited);
  expect(await totals()).toEqual(before);
  edited.routers[0].admin_state_up = false;
  await lab.apply(edited, "--check");
  await lab.apply(edited);
  expect(await totals()).toEqual(before);
  await lab.apply(meteredCloud());
  expect(await totals()).toEqual(before);
});

async function chainOf(label: string) {
  const { id } = (await on("n1").nucleon(`meter show ${label}`)).metering_label;
  const netns = `qrouter-${(await on("n1").nucleon("l3 router show edge")).router.id}`;
  return { netns, picking: `neutron-meter-r-${id.slice(0, 12)}`, counting: `neutron-meter-l-${id.slice(0, 12)}` };
}

test("with one chain missing the others are still reported, and apply puts it back", async () => {
  await counted("web1", OUTSIDE);
  const before = await totals();
  const { netns, picking, counting } = await chainOf("in");
  await on("n1").sh(`iptables -F ${picking}; iptables -F ${counting}; iptables -X ${counting}`, { netns });
  expect((await on("n1").nucleon("meter show")).warnings).toEqual([
    expect.stringMatching(/label in: its IPv4 chain .* is missing/),
  ]);
  expect((await totals()).out).toEqual(before.out);
  await on("n1").nucleon("apply");
  expect(await counted("web1", OUTSIDE)).toEqual({ out: FIVE, in: FIVE });
});

test("chains that Neutron's agent made are taken over with their counts, and those of other labels go", async () => {
  const { netns, picking, counting } = await chainOf("out");
  await lab.apply({ ...meteredCloud(), metering_labels: [], metering_label_rules: [] });
  expect(await on("n1").sh("iptables-save; ip6tables-save", { netns })).not.toContain("neutron-meter");
  const stray = "neutron-meter-l-0123456789ab";
  const theirs = [
    ...["neutron-meter-FORWARD", picking, counting, stray].map((chain) => `:${chain} - [0:0]`),
    "-A FORWARD -j neutron-meter-FORWARD",
    `-A neutron-meter-FORWARD -j ${picking}`,
    `-A ${picking} -d 203.0.113.0/24 -o qg-+ -j ${counting}`,
    `[7:700] -A ${counting}`,
  ];
  await on("n1").run("iptables-restore -c -n", { netns, input: ["*filter", ...theirs, "COMMIT", ""].join("\n") });
  await lab.apply(meteredCloud());
  expect((await totals()).out).toEqual([7, 700]);
  expect(await on("n1").run("iptables-save", { netns })).not.toContain(stray);
});

test.each(["distributed", "flows"] as const)(
  "a router that becomes %s keeps its totals, and counts each packet once",
  async (kind) => {
    const before = await totals();
    await lab.apply(meteredCloud(kind), "--yes");
    expect(await totals()).toEqual(before);
    expect(await counted("web1", OUTSIDE)).toEqual({ out: FIVE, in: FIVE });
    expect(await counted("web2", OUTSIDE)).toEqual({ out: FIVE, in: FIVE });
    expect(await counted("web2", EXCLUDED)).toEqual({});
    expect((await on("n2").nucleon("meter show out")).metering_label.routers).toMatchObject([{ name: "edge" }]);

    const counting = await totals();
    expect((await lab.apply(meteredCloud(kind))).flatMap(({ changes }) => changes)).toEqual([]);
    const edited = meteredCloud(kind);
    edited.metering_label_rules.shift();
    await lab.apply(edited);
    expect(await totals()).toEqual(counting);
  },
);
