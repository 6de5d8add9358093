import { expect, test } from "vitest";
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
          name: "leg",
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
