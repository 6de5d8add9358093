import { expect, test } from "vitest";
import { distributedCloud, named } from "../../../e2e/dvr/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

const WEB = "10.0.1.0/24";

/** The distributed cloud, with `web` in the external network's IPv4 scope. */
function scopedCloud() {
  const cloud = distributedCloud();
  cloud.address_scopes = [{ name: "campus", ip_version: 4 }];
  cloud.subnetpools = [{ name: "campus", address_scope_id: "campus", prefixes: [WEB, "203.0.113.0/24"] }];
  for (const subnet of cloud.subnets)
    if (cloud.subnetpools[0].prefixes.includes(subnet.cidr)) subnet.subnetpool_id = "campus";
  return cloud;
}

/** On n2: where the rules for the subnet of web lead, and the routers to which `fip-` leads it. */
function waysOf(cloud: object) {
  const { node, desired, errors } = describeNode(cloud, { host: "n2" });
  expect(errors).toEqual([]);
  const routerAt = (device = "") => node.cloud.routers.find(({ id }) => id.startsWith(device.slice(4)))?.name;
  return {
    out: desired
      .all("rule")
      .flatMap(({ from, table }) => (/^10\.0\.1\.\d+\/24$/.test(from) ? (table === 16 ? "fip" : "snat") : [])),
    in: desired.all("route").flatMap(({ destination, device }) => (destination === WEB ? routerAt(device) : [])),
  };
}

test("only a subnet in the external network's scope has the direct way", () => {
  expect(waysOf(distributedCloud())).toEqual({ out: ["snat"], in: [] });
  expect(waysOf(scopedCloud())).toEqual({ out: ["fip"], in: ["edge"] });
});

test("a node without external access goes through the SNAT host", () => {
  const cloud = scopedCloud();
  named(cloud.hosts, "n2").config = { DEFAULT: { agent_mode: "dvr_no_external" } };
  expect(waysOf(cloud)).toEqual({ out: ["snat"], in: [] });
});

test.each(["push", "unshift"])("of two routers on the subnet, the guests' gateway takes its packets in (%s)", (add) => {
  const cloud = scopedCloud();
  cloud.routers[add]({ name: "second", distributed: true, external_gateway_info: { network_id: "public" } });
  const owner = { device_owner: "network:router_interface", device_id: "second" };
  cloud.ports.push({ name: "second", network_id: "web", fixed_ips: ["10.0.1.200"], ...owner });
  expect(waysOf(cloud)).toEqual({ out: ["fip", "fip"], in: ["edge"] });
});
