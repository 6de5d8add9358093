import { readFileSync } from "node:fs";
import { deriveId } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { describeNode } from "../support/cloud.ts";
import { plugged } from "../support/plugged.ts";

const site = () => ({
  config: { agent: { tunnel_types: "vxlan" } },
  hosts: [
    { name: "n1", local_ip: "192.0.2.1", roles: ["dhcp", "l3"] },
    { name: "n2", local_ip: "192.0.2.2" },
  ],
  security_groups: [{ name: "g" }],
  networks: [{ name: "web" }, { name: "db" }],
  subnets: [
    { network_id: "web", cidr: "10.0.1.0/24" },
    { network_id: "db", cidr: "10.0.2.0/24" },
  ],
  ports: [
    { name: "a", network_id: "web", "binding:host_id": "n1", security_groups: ["g"] },
    { name: "b", network_id: "web", "binding:host_id": "n1" },
    { name: "c", network_id: "db", "binding:host_id": "n2" },
  ],
});
const [A, WEB] = [deriveId("ports", "a"), deriveId("networks", "web")];

/** Applies the site, changed by `first`, and then changed by `edit` too. */
function edited(edit: (cloud) => unknown, { first = (_) => {}, ...options } = {}) {
  const cloud = site();
  first(cloud);
  const stored = describeNode(cloud).model;
  edit(cloud);
  return describeNode(cloud, { stored, facts: plugged(A), ...options });
}

describe("a key that vanished", () => {
  const example = readFileSync("examples/cloud.yaml", "utf8");
  const stored = describeNode(example).model;
  const head = example.slice(0, example.indexOf("\nrouters:") + 1);

  test.each(["", "routers:", "routers:\n  # none\n", "routers: []"])("needs --yes, in a file that ends %j", (end) => {
    expect(() => describeNode(head + end, { stored })).toThrow(/"floatingips" is missing.*203.0.113.20/);
    expect(describeNode(head + end, { stored, yes: true }).model.cloud.routers).toEqual([]);
  });

  test("is found in a model that an earlier release stored", () => {
    expect(() => describeNode(head, { stored: { ...stored, origin: undefined } })).toThrow(/"routers".*router edge/);
  });

  test("is not an empty list", () => {
    expect(describeNode(`${head}routers: []\nfloatingips: []`, { stored }).model.cloud.routers).toEqual([]);
  });

  test("is noticed though another file has it, unless nothing is lost", () => {
    const { ports, ...rest } = parse(example);
    const files = (...parts: object[]) => parts.map((part) => stringify(part)).join("---\n");
    const first = { ...rest, ports: ports.slice(0, 2) };
    const split = describeNode(files(first, { "x-a": 1, ports: ports.slice(2) })).model;
    expect(() => describeNode(files(first, { "x-a": 1 }), { stored: split })).toThrow(/1 file of 2.*port db1/);
    expect(describeNode(example, { stored: split }).errors).toEqual([]);
  });

  test("is `config`, if networks lose their tunnels with it", () => {
    expect(() => edited((cloud) => delete cloud.config)).toThrow("network web, network db would become local");
    expect(edited((cloud) => (cloud.networks[1]["provider:network_type"] = "local")).errors).toEqual([]);
  });

  test("is asked of rules only where they had one", () => {
    const rule = { direction: "egress", security_group_id: "g" };
    const nested = { first: (cloud) => (cloud.security_groups[0].security_group_rules = [rule]) };
    expect(edited((cloud) => (cloud.security_groups = [{ name: "g" }]), nested).errors).toEqual([]);
    const apart = { first: (cloud) => (cloud.security_group_rules = [rule]) };
    expect(() => edited((cloud) => delete cloud.security_group_rules, apart)).toThrow('"security_group_rules"');
  });
});

describe("an edit that opens a port", () => {
  const withDefault = { first: (cloud) => cloud.security_groups.push({ name: "default" }) };
  const dropKey = (cloud) => delete cloud.ports[0].security_groups;

  test.each([
    ["drops its key", dropKey, {}, "port a would lose its security groups"],
    ["drops an empty list", dropKey, { first: (cloud) => (cloud.ports[0].security_groups = []) }, "port a would lose"],
    ["drops its key for the default group", dropKey, withDefault, "port a would leave its security groups"],
    ["removes the default group", (cloud) => cloud.security_groups.pop(), withDefault, "port b, port c each would"],
    [
      "gives it a new id and no key",
      (cloud) => dropKey(cloud) && Object.assign(cloud.ports[0], { id: "new" }),
      {},
      "port a would lose its",
    ],
    ["opens its network", (cloud) => (cloud.networks[1].port_security_enabled = false), {}, "port c would lose port"],
    ["makes it trusted", (cloud) => (cloud.ports[1].device_owner = "network:x"), {}, "port b would lose port"],
  ])("needs --yes when it %s", (_, edit, options, complaint) => {
    expect(() => edited(edit, options)).toThrow(complaint);
    expect(edited(edit, { ...options, yes: true }).errors).toEqual([]);
  });

  test("passes when the port itself says so", () => {
    expect(edited((cloud) => (cloud.ports[1].port_security_enabled = false)).errors).toEqual([]);
  });
});

test("a port without the key joins the default group of its own project", () => {
  const { model, warnings } = edited((cloud) => {
    cloud.security_groups.push(...["p", "q"].map((id) => ({ id, name: "default", project_id: id })));
    Object.assign(cloud.ports[0], { project_id: "p" });
    Object.assign(cloud.ports[1], { project_id: "q" });
    Object.assign(cloud.ports[2], { project_id: "r" });
  });
  expect(model.cloud.ports.map((port) => port.security_groups)).toEqual([
    [deriveId("security_groups", "g")],
    ["q"],
    ...Array(3).fill(undefined),
  ]);
  expect(warnings).toEqual([expect.stringMatching(/join the group "default": b$/)]);
});

describe("a rename", () => {
  const renamePort = (fields: object) => (cloud) => Object.assign(cloud.ports[0], { name: "z", ...fields });
  const renameNetwork =
    (from: string, fields = {}) =>
    (cloud) => {
      for (const one of [...cloud.subnets, ...cloud.ports]) if (one.network_id === from) one.network_id = "z";
      Object.assign(
        cloud.networks.find(({ name }) => name === from),
        { name: "z", ...fields },
      );
    };

  test.each([
    ["port", renamePort, A],
    ["network", (fields) => renameNetwork("web", fields), WEB],
  ])("of a %s is refused under a guest, and its id is the cure", (_, rename, id) => {
    const refused = edited(rename({}));
    expect([refused.errors, refused.hints]).toEqual([
      [expect.stringMatching(/^cloud.yaml:\d+.*would lose its id/)],
      [expect.stringContaining(`"id: ${id}"`)],
    ]);
    const cured = edited(rename({ id }));
    const identities = ({ model: { cloud } }) => [
      cloud.ports.map(({ id, mac_address }) => [id, mac_address]),
      cloud.networks.map((network) => network["provider:segmentation_id"]),
    ];
    expect([cured.errors, identities(cured)]).toEqual([[], identities(describeNode(site()))]);
    for (const options of [{ facts: plugged() }, { yes: true }]) expect(edited(rename({}), options).errors).toEqual([]);
  });

  test("is refused for a guest that is plugged in by name, even with the id", () => {
    expect(edited(renamePort({ id: A }), { facts: plugged("a") }).hints.join()).toContain(`iface-id=${A}`);
  });

  test("is refused where it would part this node from another host's guests", () => {
    expect(edited(renameNetwork("db")).errors.join()).toMatch(/and its segment \d+, under the guests c/);
  });

  test("of another host's port warns", () => {
    expect(edited((cloud) => (cloud.ports[2].name = "z")).warnings.join()).toContain(deriveId("ports", "c"));
  });

  test("is not a deletion, nor another port in its place", () => {
    const first = (cloud) => {
      for (const index of [0, 1]) cloud.ports[index].fixed_ips = [`10.0.1.1${index}`];
    };
    expect(edited((cloud) => cloud.ports.shift(), { first }).errors).toEqual([]);
    expect(edited(renamePort({ fixed_ips: ["10.0.1.99"] }), { first }).errors).toEqual([]);
  });

  test("is like dropping a written MAC", () => {
    const first = (cloud) => (cloud.ports[0].mac_address = "fa:16:3e:00:00:01");
    expect(edited((cloud) => delete cloud.ports[0].mac_address, { first }).hints.join()).toContain("fa:16:3e:00:00:01");
  });
});

describe("an MTU", () => {
  const mtu = (value: number, underlay?: number) => (cloud) => {
    cloud.networks[0].mtu = value;
    cloud.config.DEFAULT = { global_physnet_mtu: underlay };
  };

  test("must fit the underlay, with the tunnel's header", () => {
    expect(edited(mtu(1451)).errors.join()).toMatch(/networks\[0\].mtu: .* more than the 1450/);
    for (const edit of [mtu(1450), mtu(8950, 9000)]) expect(edited(edit).errors).toEqual([]);
  });

  test("must fit the NIC itself", () => {
    const facts = plugged();
    facts.host.addresses.push({ device: "eth0", cidr: "192.0.2.1/24" });
    facts.host.links.set("eth0", { name: "eth0", mtu: 1500 });
    expect(edited(mtu(8950, 9000), { facts }).errors.join()).toContain("needs 9000 on eth0, which has 1500");
  });

  test("that an earlier release stored only warns", () => {
    const cloud = site();
    mtu(9000)(cloud);
    const { errors, warnings } = describeNode(cloud, { stored: describeNode(cloud).model });
    expect([errors, warnings]).toEqual([[], [expect.stringContaining("more than the 1450")]]);
  });

  test("that is lowered names the guests that must renew", () => {
    expect(edited(mtu(1400)).warnings).toEqual([expect.stringMatching(/from 1450 to 1400.*renew.*: a$/)]);
    expect(edited(mtu(1450), { first: mtu(1400) }).warnings).toEqual([]);
  });
});
