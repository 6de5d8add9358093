import { truncateSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { gateBefore } from "./support/gate.ts";
import { EXAMPLE, exampleCloud, Lab, type Machine } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;
let untouched: unknown;

beforeAll(async () => {
  lab = await Lab.up(EXAMPLE, { static: true });
  n1 = lab.on("n1");
  untouched = await n1.snapshot();
});
afterAll(() => lab?.down());

test("bad input gets exit 2, with every problem at its line and nothing touched", async () => {
  const path = lab.file(
    "bad.yaml",
    `networks:
  - { name: a, mtuu: 1400 }
  - { name: b }
subnets:
  - { network_id: nowhere, cidr: 10.0.1.0/24 }
  - { network_id: b, cidr: 10.0.2.0/33 }
`,
  );
  const { status, error } = await n1.tryNucleon(["apply", path]);
  expect([status, error.code]).toEqual([2, "invalid-input"]);
  expect(error.problems.map(({ where }) => where.replace(/.*bad.yaml/, "")).sort()).toEqual([
    ":2:22 networks[0].mtuu",
    ":5:19 subnets[0].network_id",
    ":6:28 subnets[1].cidr",
  ]);

  const huge = lab.file("huge.yaml", "");
  truncateSync(huge, 65 << 20);
  const cases = [
    [["apply", lab.file("empty.yaml", "# nothing\n")], "is empty"],
    [["apply", huge], "64 MB"],
    [["apply", "missing.yaml"], "no such file"],
    [["apply", EXAMPLE, "--host", "n9"], "is not in hosts"],
    [["apply", EXAMPLE, "--set", "ovs.uplinks=br-ex:eth9"], "no device eth9"],
    [["apply", EXAMPLE, "--set", "agent.l2_populaton=true"], "unknown option"],
    [["br", "setup", "--tunnel-types", "vxlan"], "needs local_ip"],
    [["net", "add", "web", "--type", "vxlan"], "tunnel_types"],
    [["net", "add", "web", "--cidr", "10.0.1.0/31"], "too small for DHCP"],
    [["net", "ad", "web"], "no command"],
    [["net", "add", "web", "--cdir", "10.0.1.0/24"], "--cdir"],
  ];
  for (const [words, complaint] of cases)
    expect(await n1.tryNucleon(words), String(words)).toMatchObject({
      status: 2,
      error: { message: expect.stringContaining(complaint), hint: expect.stringMatching(/./) },
    });
  expect(await n1.snapshot()).toEqual(untouched);
  expect(await n1.run("ls -A /var/lib/nucleon")).toBe("");
});

test("a missing program, a stopped switch and a lack of privilege are named, with the cure", async () => {
  const hidden = await n1.try([
    "unshare",
    "-m",
    "sh",
    "-c",
    'mount --bind /dev/null /usr/sbin/dnsmasq; nucleon apply "$0" --json',
    EXAMPLE,
  ]);
  expect(JSON.parse(hidden.stdout).error).toMatchObject({
    code: "missing-program",
    hint: expect.stringContaining("dnsmasq-base"),
  });
  expect(await n1.tryNucleon(["apply", EXAMPLE, "--set", "ovs.ovsdb_connection=unix:/run/nothing.sock"])).toMatchObject(
    {
      status: 1,
      error: { code: "switch-unavailable", hint: expect.stringContaining("openvswitch-switch") },
    },
  );
  await n1.sh("cp $(command -v nucleon) /run/nucleon-copy; chmod 755 /run/nucleon-copy");
  const nobody = await n1.try(
    "setpriv --reuid=65534 --regid=65534 --clear-groups env -C / /run/nucleon-copy br setup --json",
  );
  await n1.run("rm /run/nucleon-copy");
  expect([nobody.status, JSON.parse(nobody.stdout).error.code]).toEqual([1, "no-privilege"]);
  expect(await n1.snapshot()).toEqual(untouched);
});

test("a change that fails halfway is undone", async () => {
  const broken = lab.standIn("dnsmasq", "echo out of luck >&2; exit 1");
  expect(await n1.tryNucleon(["apply", EXAMPLE], broken)).toMatchObject({
    status: 1,
    error: { message: expect.stringMatching(/out of luck.*undone/s) },
  });
  expect(await n1.snapshot()).toEqual(untouched);
});

const RULES = "*filter\n-A INPUT -p tcp -m tcp --dport 1 -j ACCEPT\nCOMMIT\n";

test.each([
  { signal: "SIGINT", step: "an early step", words: () => ["apply", EXAMPLE] },
  { signal: "SIGHUP", step: "an early step", words: () => ["apply", EXAMPLE] },
  { signal: "SIGINT", step: "the last step", words: () => ["iptables", "apply", lab.file("one.v4", RULES)] },
  { signal: "SIGTERM", step: "the last step", words: () => ["iptables", "apply", lab.file("one.v4", RULES)] },
] as const)("$signal during $step undoes the change", async ({ signal, words }) => {
  const gate = gateBefore("iptables-restore", lab, n1);
  const run = n1.spawn(["nucleon", ...words(), "--json"], gate);
  await gate.reached();
  await run.signal(signal);
  gate.open();
  expect(await run.exited).toBe(1);
  expect(JSON.parse(run.stdout).error).toMatchObject({
    code: "interrupted",
    message: `interrupted by ${signal}\nThe changes were undone.`,
  });
  expect(await n1.snapshot()).toEqual(untouched);
});

test("through a root helper and OVSDB by TCP, the node comes out the same", async () => {
  await lab.apply(EXAMPLE);
  const direct = await n1.snapshot();
  await n1.nucleon("teardown --yes");

  const path = lab.standIn("neutron-rootwrap-xen-dom0", 'echo "$*" >>/run/helped; exec "$@"');
  await n1.run("ovs-appctl -t ovsdb-server ovsdb-server/add-remote ptcp:6640:127.0.0.1");
  const ini = lab.file(
    "agent.ini",
    "[AGENT]\nroot_helper = neutron-rootwrap-xen-dom0\n[ovs]\novsdb_connection = tcp:127.0.0.1:6640\n",
  );
  await n1.nucleon(["apply", EXAMPLE, "--config-file", ini], path);
  expect(await n1.snapshot()).toEqual(direct);
  expect(await lab.on("web1").ping("203.0.113.1")).toBe(true);
  expect((await n1.nucleon("apply", path)).changed).toBe(false);
  expect(await n1.run("cat /run/helped")).toMatch(/^ovsdb-client transact tcp:127.0.0.1:6640.*^ip -json/ms);

  await lab.lease("web1");
  const cloud = exampleCloud();
  cloud.ports.shift();
  cloud.floatingips = [];
  await n1.nucleon(["apply", lab.file("less.yaml", cloud)], path);
  expect((await n1.nucleon("dhcp leases", path)).leases).toEqual([]);
  await n1.nucleon("teardown --yes", path);
  expect(await n1.snapshot()).toEqual(untouched);
});
