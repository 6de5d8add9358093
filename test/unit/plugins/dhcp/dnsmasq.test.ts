import { lines } from "nucleon/internal";
import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";

function served(subnet: object, port: object = {}) {
  const { desired, errors } = describeNode({
    networks: [{ name: "a" }],
    subnets: [{ id: "s", network_id: "a", cidr: "10.0.1.0/24", ...subnet }],
    ports: [{ id: "p", network_id: "a", ...port }],
  });
  const options = desired.all("daemon")[0]?.files.find(({ name }) => name === "opts")?.content ?? "";
  return { errors, options: lines(options) };
}

test.each([
  ["bootfile-name", "a,tag:x", 'option:bootfile-name,"a,tag:x"'],
  ["252", 'say "hi" \\ #1', '252,"say \\"hi\\" \\\\ #1"'],
  ["ntp-server", "10.0.0.1, 10.0.0.2", "option:ntp-server,10.0.0.1,10.0.0.2"],
  ["domain-search", "a.test,b.test", "option:domain-search,a.test,b.test"],
  ["43", "01:02:ff", "43,01:02:ff"],
  ["router", "", "option:router"],
])("the option %s=%s is written as %s", (opt_name, opt_value, text) => {
  expect(served({}, { extra_dhcp_opts: [{ opt_name, opt_value }] }).options.at(-1)).toBe(`tag:port-p,${text}`);
});

test("a default host route takes the gateway's place, and a gateway outside the subnet gets a route", () => {
  expect(served({ host_routes: [{ destination: "0.0.0.0/0", nexthop: "10.0.1.9" }] }).options).toContain(
    "tag:subnet-s,option:router,10.0.1.9",
  );
  expect(served({ gateway_ip: "192.0.2.1" }).options).toContain(
    "tag:subnet-s,option:classless-static-route,192.0.2.1/32,0.0.0.0,0.0.0.0/0,192.0.2.1",
  );
});

test("more routes than fit in a reply are refused", () => {
  const host_routes = Array.from({ length: 40 }, (_, index) => ({
    destination: `10.9.${index}.0/24`,
    nexthop: "10.0.1.9",
  }));
  expect(served({ host_routes }).errors.join()).toContain("do not fit");
});
