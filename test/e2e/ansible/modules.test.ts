import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { FACTS_MODULE, factCommands, modules } from "../../../plugins/ansible/modules.ts";
import { DATAPATH, Lab, type Machine } from "../support/lab.ts";
import { Controller } from "./controller.ts";

// Ansible starts a dozen processes for each task.
vi.setConfig({ testTimeout: 600_000 });

let lab: Lab;
let n1: Machine;
let ansible: Controller;
let firstBridges: string;

const RULES = { wrap_name: "web", ipv4: { filter: { INPUT: ["-p tcp --dport 23 -j DROP"] } } };
const NOTE = `a, "b" $c --check`;

/** A node built task by task. */
const BUILD = {
  bridges: {
    bridges: {
      local_ip: "198.51.100.11",
      tunnel_types: ["vxlan"],
      datapath_type: DATAPATH,
      bridge_mappings: { physnet1: "br-ex" },
      uplink: ["br-ex:eth-ex"],
    },
  },
  dvr: { dvr: { mac: "fa:16:3f:00:00:11", peer_mac: ["fa:16:3f:00:00:12"] } },
  web: { network: { name: "web", type: "vxlan", segment: 100, cidr: "10.0.1.0/24", mtu: 1400 } },
  public: { network: "name=public type=flat physnet=physnet1 external=yes cidr=203.0.113.0/24 dhcp=no" },
  segment: { segment: { name: "rack2", network: "public", physnet: "rack2", segment: 102 } },
  subnet: { subnet: { name: "more", network: "web", cidr: "10.0.9.0/24" } },
  scope: { address_scope: { name: "campus", ip_version: 6 } },
  pool: { subnetpool: { name: "campus-v6", prefix: ["2001:db8::/48"], address_scope: "campus" } },
  pooled: {
    subnet: { name: "routed", network: "public", cidr: "2001:db8::/64", subnetpool: "campus-v6", dhcp: false },
  },
  port: { port: { name: "web1", network: "web", ip: "10.0.1.10", mac: "fa:16:3e:00:01:10" } },
  parent: { port: { name: "fw", network: "web", ip: "10.0.1.30" } },
  tagged: { port: { name: "fw-7", network: "web", ip: "10.0.1.31" } },
  trunk: { trunk: { name: "t1", port: "fw" } },
  subport: { sub_port: { trunk: "t1", port: "fw-7", segmentation_id: 7 } },
  dhcp: { dhcp: {} },
  router: { router: { name: "edge", interface: ["web"], gateway: "public", gateway_ip: "203.0.113.10" } },
  route: { route: { destination: "10.8.0.0/16", router: "edge", via: "10.0.1.10" } },
  fip: { floating_ip: { address: "203.0.113.20", port: "web1" } },
  shared: { floating_ip: { address: "203.0.113.21" } },
  forward: {
    port_forwarding: { address: "203.0.113.21", protocol: "tcp", external_port: 8080, port: "web1", internal_port: 80 },
  },
  l3: { l3: {} },
  rules: { iptables: { content: RULES } },
};

const changedOf = ({ results }) => results.filter(({ changed }) => changed).map(({ task }) => task);
const failuresOf = ({ results }) => results.filter(({ failed }) => failed).map(({ task, msg }) => `${task}: ${msg}`);

beforeAll(async () => {
  lab = await Lab.up({ hosts: [{ name: "n1", local_ip: "198.51.100.11" }] });
  n1 = lab.on("n1");
  ansible = await Controller.of(lab);
  firstBridges = await n1.run("ovs-vsctl list-br");
});
afterAll(() => lab?.down());

test("ansible-doc has a page for every module, made from its command", async () => {
  const names = [...Object.keys(modules()), FACTS_MODULE].map((name) => `nucleon.net.${name}`);
  const { stdout, output } = await ansible.run("ansible-doc", ["--json", ...names, "nucleon"]);
  expect(output).not.toMatch(/WARNING|ERROR/);
  const pages = JSON.parse(stdout);
  expect(Object.keys(pages).sort()).toEqual([...names, "nucleon"].sort());
  expect(pages["nucleon.net.network"].doc.options).toMatchObject({
    name: { required: true },
    segment: { type: "int" },
    dhcp: { type: "bool" },
    state: { choices: ["present", "absent"], default: "present" },
  });
  expect(pages["nucleon.net.port"].examples).toContain("network: web");
  const role = await ansible.run("ansible-doc", ["-t", "role", "nucleon.net.node"]);
  expect(role.stdout).toContain("nucleon_service_args");
});

test("modules build a node, return what they made, and change nothing the second time", async () => {
  const first = await ansible.tasks("n1", BUILD);
  expect(failuresOf(first)).toEqual([]);
  expect(changedOf(first)).toEqual(Object.keys(BUILD).filter((name) => !["dhcp", "l3"].includes(name)));
  expect(first.public.network).toMatchObject({ name: "public", "router:external": true });
  expect(first.port.port.fixed_ips).toMatchObject([{ ip_address: "10.0.1.10" }]);
  expect(first.fip.floatingip.port_id).toBe(first.port.port.id);
  expect(first.subport.sub_port).toMatchObject({ trunk_id: first.trunk.trunk.id, segmentation_id: 7 });
  expect(await n1.run("iptables -S web-INPUT")).toContain("--dport 23 -j DROP");
  await lab.plug("web1", "n1", { mac: "fa:16:3e:00:01:10" });
  await n1.nucleon("apply");
  await lab.lease("web1");
  expect(await lab.on("outside").ping("203.0.113.20")).toBe(true);
  expect(first.forward.port_forwarding).toMatchObject({ external_port: 8080, internal_ip_address: "10.0.1.10" });
  await lab.on("web1").listen(80, "tcp");
  expect(await lab.on("outside").tcp("203.0.113.21", 8080)).toBe("203.0.113.1");

  const { public: _, ...mappings } = BUILD;
  const second = await ansible.direct("n1", mappings);
  const third = await ansible.tasks("n1", { public: BUILD.public, facts: { facts: {} } });
  expect([second, third].flatMap((run) => [...changedOf(run), ...failuresOf(run)])).toEqual([]);
  const facts = third.facts.ansible_facts.nucleon;
  expect(Object.keys(facts)).toEqual(["version", ...Object.keys(factCommands())]);
  for (const key of Object.keys(factCommands())) expect(facts[key], key).toBeTypeOf("object");
  expect(facts).toMatchObject({ status: { drift: [] }, leases: [{ port: "web1" }], routers: [{ name: "edge" }] });
});

test("check mode and diffs work task by task, and users' text stays text", async () => {
  const port = { name: "web1", dhcp_option: { "bootfile-name": NOTE } };
  const run = await ansible.tasks("n1", {
    planned: { network: { name: "web", mtu: 1300 }, check_mode: true, diff: true },
    full: { network: { name: "more", type: "vxlan", segment: 7, flows: true }, check_mode: true, diff: true },
    rules: { iptables: { content: { ...RULES, wrap_name: "more" } }, check_mode: true, diff: true },
    spared: { floating_ip: { address: "203.0.113.20", state: "absent" }, check_mode: true },
    text: { port },
    cleared: { port: { name: "web1", dhcp_option: {} } },
    dashes: { network: { name: "--help", type: "local" } },
    undone: { rollback: {} },
  });
  expect(changedOf(run), run.output).toEqual([
    "planned",
    "full",
    "rules",
    "spared",
    "text",
    "cleared",
    "dashes",
    "undone",
  ]);
  expect(run.output).toMatch(/^~ network web\n {4}- mtu: 1400\n {4}\+ mtu: 1300\non the host: /m);
  expect(run.output).toMatch(/^\+provider:segmentation_id: 7$/m);
  expect(run.output).toMatch(/^\+.*-p tcp .*--dport 23 -j DROP$/m);
  expect(run.text.port.extra_dhcp_opts).toMatchObject([{ opt_value: NOTE }]);
  expect(run.cleared.port.extra_dhcp_opts).toEqual([]);
  expect(run.dashes.network.name).toBe("--help");
  expect((await n1.nucleon("net show web")).network.mtu).toBe(1400);
  expect((await n1.nucleon("l3 fip list")).floatingips).toHaveLength(2);
});

test("a failure says why in the playbook's terms, and touches nothing", async () => {
  const before = await n1.snapshot();
  const played = await ansible.tasks("n1", {
    misspelt: { network: { name: "web", mtuu: 1300, dhcp: "maybe" } },
    missing: { facts: {}, environment: { NUCLEON_BINARY: "/nowhere" } },
  });
  const called = await ansible.direct("n1", {
    nameless: { network: { mtu: 1300 } },
    value: { network: { name: "web", type: "vxlna" } },
    used: { network: { name: "web", state: "absent" } },
    text: { apply: { content: "networks:\n  - { name: a, mtuu: 1 }\n" } },
    mapping: { apply: { content: { networks: [{ name: "a", mtuu: 1 }] } } },
    lost: { iptables: { file: "/nowhere.yaml", state: "absent" } },
    unasked: { teardown: {} },
    host: { bridges: {}, environment: { OVS_RUNDIR: "/run/nowhere" } },
    unknown: { nucleon: { command: "aply" } },
    endless: { nucleon: { command: "metadata serve" } },
  });
  const run = { ...played, ...called };
  const expected = {
    misspelt: [2, 'mtuu: unsupported option\nDid you mean "mtu"?\ndhcp: "maybe" is neither true nor false'],
    nameless: [2, "missing required option: name"],
    value: [2, 'network web type: "vxlna" is not one of'],
    used: [2, "is in use by"],
    text: [2, "content:2:22 networks[0].mtuu: "],
    mapping: [2, "content networks[0].mtuu: "],
    lost: [2, "/nowhere.yaml"],
    unasked: [2, "force=true"],
    host: [1, "Open vSwitch"],
    missing: [1, "nucleon is not installed on this node"],
    unknown: [2, 'Did you mean "apply"?'],
    endless: [2, "cannot be a task"],
  };
  for (const [name, [rc, message]] of Object.entries(expected))
    expect
      .soft(run[name], name)
      .toMatchObject({ failed: true, changed: false, rc, msg: expect.stringContaining(message) });
  expect(run.used.error.code).toBe("in-use");
  expect(await n1.snapshot()).toEqual(before);
});

test("no secret shows at any verbosity, and no_log hides the rest", async () => {
  const key = "metadata_proxy_shared_secret";
  const run = await ansible.tasks(
    "n1",
    {
      set: { bridges: { set: { [`DEFAULT.${key}`]: "hunter2" } } },
      misspelt: { bridges: { set: [`DEFAULT.${key}t=hunter2`] } },
      halved: { bridges: { set: [`DEFAULT.${key}:hunter2`] } },
      inline: { apply: { content: { config: { DEFAULT: { [key]: "hunter2b" } } } }, check_mode: true },
      facts: { facts: { gather_subset: "options" } },
      quiet: { network: { name: "unspoken", type: "local" }, no_log: true },
      refused: { network: { name: "unspoken", type: "vxlna" }, no_log: true },
      gone: { network: { name: "unspoken", state: "absent" }, no_log: true },
    },
    "-vvv",
    "--diff",
  );
  expect(changedOf(run), run.output).toEqual(["set", "inline", "quiet", "gone"]);
  expect(run.output).toContain(`DEFAULT.${key}=VALUE_SPECIFIED_IN_NO_LOG_PARAMETER`);
  expect(run.output.split("\n").filter((line) => /hunter2|unspoken/.test(line))).toEqual([]);
});

test("state=absent removes each thing, and then changes nothing and warns of nothing", async () => {
  const removals = Object.fromEntries(
    [
      "rules",
      "forward",
      "shared",
      "fip",
      "route",
      "router",
      "subport",
      "trunk",
      "tagged",
      "parent",
      "port",
      "subnet",
      "pooled",
      "pool",
      "scope",
      "web",
      "dvr",
    ].map((name) => {
      const [[module, args]] = Object.entries(BUILD[name]);
      return [name, { [module]: { ...args, state: "absent" } }];
    }),
  );
  const first = await ansible.direct("n1", removals);
  expect([changedOf(first), failuresOf(first)]).toEqual([Object.keys(removals), []]);
  expect((await n1.nucleon("net list")).networks).toMatchObject([{ name: "public" }]);

  const second = await ansible.direct("n1", {
    ...removals,
    host: { host: { name: "n1", local_ip: "198.51.100.11" } },
    teardown: { teardown: { force: true } },
    bare: { facts: {}, environment: { OVS_RUNDIR: "/run/nowhere" } },
  });
  expect([changedOf(second), failuresOf(second)]).toEqual([["host", "teardown"], []]);
  expect(second.results.slice(0, -1).flatMap(({ warnings = [] }) => warnings)).toEqual([]);
  expect(second.bare.ansible_facts.nucleon.networks).toEqual([]);
  expect(await n1.run("ovs-vsctl list-br")).toBe(firstBridges);
});
