import { type AddressRole, hostCidr, Problems, routeFaults, unfitFor } from "nucleon/internal";
import { expect, test } from "vitest";
import { ADDRESS_LIMITS } from "../../../plugins/firewall/index.ts";
import { manyAddresses } from "../support/addresses.ts";
import { describeNode, engine } from "../support/cloud.ts";

const NEVER = ["127.0.0.1", "::1", "::ffff:10.0.0.1", "::10.0.0.1"];
const GROUPS = ["224.0.0.18", "239.255.255.255", "255.255.255.255", "ff02::1"];
const ALWAYS = ["10.0.0.1", "100.64.0.1", "169.254.0.1", "192.0.0.1", "240.0.0.1", "64:ff9b::1", "2002::1", "fec0::1"];

test.each<[AddressRole, unfit: string[], fit: string[]]>([
  ["gateway", [...GROUPS, "0.0.0.0", "0.1.2.3", "::"], ["fe80::1"]],
  ["name server", [...GROUPS, "0.1.2.3"], ["0.0.0.0", "::", "fe80::1"]],
  ["next hop", [...GROUPS, "0.1.2.3"], ["0.0.0.0", "fe80::1"]],
  ["router's next hop", [...GROUPS, "0.0.0.0", "::", "fe80::1"], []],
  ["destination", ["0.0.0.0/32", "127.0.0.0/8"], ["0.0.0.0/0", "224.0.0.0/4", "169.254.169.254/32"]],
  ["router's destination", [...GROUPS, "224.0.0.0/4", "fe80::/64"], ["0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "::/0"]],
  ["source address", GROUPS, ["0.0.0.0/0", "::/0", "fe80::1"]],
  [
    "subnet",
    [...GROUPS, "0.0.0.0/0", "64.0.0.0/2", "255.255.255.254/31", "::/64", "fe80::/64", "fe00::/8"],
    ["128.0.0.0/2", "240.0.0.0/4", "169.254.0.0/16", "2000::/3", "fc00::/7"],
  ],
])("what can be a %s", (role, unfit, fit) => {
  for (const address of [...NEVER, ...unfit])
    expect(unfitFor(role, address)).toContain(`${address} cannot be a ${role}`);
  expect([...ALWAYS, ...fit].filter((address) => unfitFor(role, address))).toEqual([]);
});

const cloudWith = ({ subnet = {}, port = {}, router = {}, ...more }: Record<string, object>) => ({
  networks: [{ name: "a" }],
  subnets: [{ name: "a", network_id: "a", cidr: "10.0.0.0/24", ...subnet }],
  ports: [{ name: "a", network_id: "a", ...port }],
  routers: [{ name: "a", interfaces: "gateway_ip" in subnet ? [] : ["a"], ...router }],
  ...more,
});
const routes = (count: number) => manyAddresses(count).map((destination) => ({ destination, nexthop: "10.0.0.9" }));

test.each<[string, Record<string, object>]>([
  ["subnets[0].gateway_ip: 0.0.0.0 cannot be a gateway: it is unspecified", { subnet: { gateway_ip: "0.0.0.0" } }],
  ["dns_nameservers[0]: 10.0.0.255 is not a host address", { subnet: { dns_nameservers: ["10.0.0.255"] } }],
  [
    "host_routes[0].nexthop: 224.0.0.1 cannot be a next hop",
    { subnet: { host_routes: [{ destination: "10.9.0.0/16", nexthop: "224.0.0.1" }] } },
  ],
  [
    "routes[0]: the next hop 10.0.0.255 is not a host address",
    { router: { routes: [{ destination: "10.9.0.0/16", nexthop: "10.0.0.255" }] } },
  ],
  [
    "routes[0]: fd00::/120 would take the next hop fd00::9 off its link",
    {
      subnet: { cidr: "fd00::/64" },
      router: {
        routes: [
          { destination: "fd00::/120", nexthop: "fd00::1:1" },
          { destination: "fd01::/64", nexthop: "fd00::9" },
        ],
      },
    },
  ],
  ["allowed_address_pairs[0]: 127.0.0.0/8 cannot be a source", { port: { allowed_address_pairs: ["127.0.0.0/8"] } }],
  ["routes: has more entries than the limit of 1000", { router: { routes: routes(1001) } }],
  ["allowed_address_pairs: has more entries", { port: { allowed_address_pairs: manyAddresses(257) } }],
  [
    "addresses: has more entries",
    { address_groups: [{ name: "a", addresses: manyAddresses(ADDRESS_LIMITS.group + 1) }] },
  ],
  [
    "address_groups[5].addresses: takes the project's address groups past the limit",
    { address_groups: [..."abcdef"].map((name) => ({ name, addresses: manyAddresses(17_000) })) },
  ],
])("a file is refused: %s", (complaint, parts) => {
  expect(describeNode(cloudWith(parts)).errors).toEqual([expect.stringContaining(complaint)]);
});

test.each([
  ["203.0.113.0/24", "192.0.2.1", "203.0.113.9", "192.0.2.0/31"],
  ["198.51.100.0/24", "10.0.0.9", "198.51.100.9", "10.0.0.8/31"],
  ["2001:db8::/64", "2001:db8:f::1", "2001:db8::9", "2001:db8:f::/127"],
])("a route cannot replace the one to a gateway outside %s", (cidr, gateway, nexthop, wider) => {
  const faultsOf = (destination: string) =>
    routeFaults([{ destination, nexthop }], {
      cidrs: [cidr, "10.0.0.0/24"],
      addresses: [],
      external: [{ cidr, gateway_ip: gateway }],
    });
  expect(faultsOf(hostCidr(gateway))).toMatchObject([
    { message: expect.stringContaining(`would take the next hop ${gateway} off its link`) },
  ]);
  expect(faultsOf(wider)).toEqual([]);
});

test("stored faults block no command, and go when their field is corrected", () => {
  const { model } = describeNode(cloudWith({ router: { interfaces: [] } }));
  const [subnet] = model.cloud.subnets;
  Object.assign(subnet, { source: "command", gateway_ip: "0.0.0.0", dns_nameservers: ["224.0.0.1"] });
  const edit = (fields: Record<string, unknown>) => {
    const problems = new Problems();
    const change = (edit) => edit.put("subnets", subnet, fields, (path) => path.join("."));
    engine.propose(model, { config: {}, edit: change }, problems);
    return {
      errors: problems.errors.map(({ where }) => where),
      warnings: problems.warnings.map((text) => text.split(":")[0]),
    };
  };
  expect(edit({ name: "b" })).toEqual({ errors: [], warnings: ["gateway_ip", "dns_nameservers.0"] });
  expect(edit({ gateway_ip: "10.0.0.1" })).toEqual({ errors: [], warnings: ["dns_nameservers.0"] });
  expect(edit({ gateway_ip: "127.0.0.1" }).errors).toEqual(["gateway_ip"]);
});

test("in a file too, a member's router on a shared network carries only that member's floating IPs", () => {
  const carrierFor = (project_id: string, ...routers: [name: string, project_id?: string][]) => {
    const { model, errors } = describeNode({
      networks: [
        { name: "out", "router:external": true },
        { name: "common", shared: true, project_id: "owner" },
      ],
      subnets: [
        { network_id: "out", cidr: "203.0.113.0/24" },
        { network_id: "common", cidr: "10.0.0.0/24" },
      ],
      routers: routers.map(([name, project_id]) => ({
        name,
        project_id,
        external_gateway_info: { network_id: "out" },
      })),
      ports: [
        { name: "vm", network_id: "common", project_id },
        ...routers.map(([name]) => ({
          name,
          network_id: "common",
          device_owner: "network:router_interface",
          device_id: name,
        })),
      ],
      floatingips: [{ floating_network_id: "out", port_id: "vm" }],
    });
    return errors[0] ?? model.cloud.routers.find(({ id }) => id === model.cloud.floatingips[0].router_id)?.name;
  };
  expect(carrierFor("alice", ["hers", "alice"])).toBe("hers");
  expect(carrierFor("bob", ["hers", "alice"])).toContain("except another project's");
  expect(carrierFor("bob", ["hers", "alice"], ["owners", "owner"])).toBe("owners");
  expect(carrierFor("bob", ["hers", "alice"], ["operators"])).toBe("operators");
});
