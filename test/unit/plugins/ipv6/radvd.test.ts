import { describe, expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";

function routed(subnet: object, more: object = {}) {
  const { desired, ...rest } = describeNode({
    networks: [{ name: "net", mtu: 1400 }],
    subnets: [{ name: "v6", network_id: "net", cidr: "2001:db8::/64", ...subnet }],
    routers: [{ name: "edge", interfaces: ["v6"] }],
    ...more,
  });
  const configs = desired.all("daemon").flatMap(({ argv, files }) => (argv[0] === "radvd" ? files[0].content : []));
  return { ...rest, configs };
}

test.each([
  [null, []],
  ["slaac", ["AdvAutonomous on"]],
  ["dhcpv6-stateless", ["AdvOtherConfigFlag on", "AdvAutonomous on"]],
  ["dhcpv6-stateful", ["AdvManagedFlag on", "AdvOtherConfigFlag on", "AdvAutonomous off"]],
])("the mode %s, in either field, advertises %j", (mode, settings) => {
  for (const field of ["ipv6_ra_mode", "ipv6_address_mode"]) {
    const [config] = routed({ [field]: mode }).configs;
    expect(config.match(/Adv(Managed|OtherConfig|Autonomous)\w* \w+/g) ?? []).toEqual(settings);
    expect(config).toContain("AdvLinkMTU 1400;");
  }
});

test("a router without IPv6 runs no radvd", () => {
  expect(routed({ cidr: "10.0.0.0/24" })).toMatchObject({ configs: [], errors: [] });
});

test("only the router that holds the gateway address is a default router", () => {
  const { configs } = routed(
    {},
    {
      routers: [{ name: "edge", interfaces: ["v6"] }, { name: "side" }],
      ports: [
        {
          network_id: "net",
          name: "iface",
          device_owner: "network:router_interface",
          device_id: "side",
          fixed_ips: ["2001:db8::99"],
        },
      ],
    },
  );
  expect(configs.map((config) => config.includes("AdvDefaultLifetime 0"))).toEqual([false, true]);
});

test("a host route that no advertisement can carry gives a warning", () => {
  const { warnings, configs } = routed({ host_routes: [{ destination: "2001:db8:7::/64", nexthop: "2001:db8::9" }] });
  expect(warnings).toEqual([expect.stringContaining("not told of the route to 2001:db8:7::/64")]);
  expect(configs[0]).not.toContain("route ");
});

test("intervals that radvd would not start with are refused", () => {
  const { errors } = routed({}, { config: { DEFAULT: { max_rtr_adv_interval: 39 } } });
  expect(errors).toEqual([expect.stringContaining("more than three quarters")]);
});

describe.each([
  ["central", {}],
  ["distributed", { enable_distributed_routing: true }],
  ["vpc", { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true, tunnel_types: "vxlan" }],
])("on a shared network, a %s router", (kind, agent) => {
  test.each([
    ["of another project advertises nothing", "member", "2001:db8::7", 0],
    ["of another project advertises as the gateway", "member", "2001:db8::1", 1],
    ["of the network's owner advertises", "owner", "2001:db8::7", 1],
    ["of the operator advertises", undefined, "2001:db8::7", 1],
  ])("%s", (_, project_id, address, count) => {
    const { configs, errors } = routed(
      { ipv6_ra_mode: "dhcpv6-stateful" },
      {
        config: { agent, ovs: { local_ip: "198.51.100.11" } },
        networks: [{ name: "net", shared: true, project_id: "owner" }],
        ports: [
          {
            network_id: "net",
            name: "iface",
            fixed_ips: [address],
            device_owner: "network:router_interface",
            device_id: "edge",
          },
        ],
        routers: [{ name: "edge", project_id, distributed: kind !== "central" }],
      },
    );
    expect([errors, configs.length]).toEqual([[], count]);
  });
});

test("an address with leading zeros is spelled so that radvd reads it", () => {
  const host_routes = ["::/0", "::1:0:0:0/96"].map((destination) => ({ destination, nexthop: "2001:db8::1" }));
  const [config] = routed({ ipv6_ra_mode: "slaac", host_routes }).configs;
  expect(config.match(/route \S+/g)).toEqual(["route ::/0", "route 0::1:0:0:0/96"]);
});
