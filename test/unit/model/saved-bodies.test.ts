import { expect, test } from "vitest";
import { describeNode } from "../support/cloud.ts";

const saved = (id: string, fields: object) => ({ id, name: id, revision_number: 1, tags: [], ...fields });
const gateway = { network_id: "out", external_fixed_ips: [{ subnet_id: "out", ip_address: "203.0.113.9" }] };

/** Bodies with the fields of Neutron 26 and later, none of which asks for anything. */
const bodies = () => ({
  networks: [
    saved("out", { "router:external": true, qinq: false, pvlan: false, evpn_vni: null, metadata_enabled: null }),
    saved("web", { ha: false, metadata_enabled: true }),
  ],
  subnets: [
    saved("out", { network_id: "out", cidr: "203.0.113.0/24", "router:external": true, leak_routes: false }),
    saved("web", { network_id: "web", cidr: "10.0.1.0/24" }),
  ],
  ports: [saved("a", { network_id: "web", hints: null, hardware_offload_type: "", trusted: false, pvlan_type: null })],
  routers: [
    saved("edge", {
      external_gateway_info: { ...gateway, qos_policy_id: null },
      external_gateways: [gateway],
      enable_default_route_ecmp: false,
      enable_default_route_bfd: false,
      evpn_vni: null,
    }),
  ],
  floatingips: [saved("fip", { floating_network_id: "out", distributed: false })],
  address_groups: [saved("offices", { shared: true })],
  security_groups: [saved("g", { security_group_rules: [saved("rule", { direction: "egress" })] })],
});

function withFields(collection: string, fields: object) {
  const cloud = bodies();
  Object.assign(cloud[collection][0], fields);
  return describeNode(cloud);
}

test("bodies saved from a later Neutron are valid", () => {
  expect(describeNode(bodies())).toMatchObject({ errors: [], warnings: [] });
});

test.each(Object.keys(bodies()))("in %s, a field from the future passes only while it is empty", (collection) => {
  for (const value of [null, false, "", [], {}])
    expect(withFields(collection, { teleport_mode: value })).toMatchObject({
      errors: [],
      warnings: [expect.stringContaining('"teleport_mode" is left out')],
    });
  for (const value of [true, 0, "on", [1]])
    expect(withFields(collection, { teleport_mode: value }).errors.join()).toContain('unknown field "teleport_mode"');
});

test("that holds inside a body too", () => {
  const security_group_rules = [{ direction: "egress", teleport_mode: null }];
  expect(withFields("security_groups", { security_group_rules }).errors).toEqual([]);
});

test.each([
  ["ports", { security_grops: [] }, 'unknown field "security_grops"'],
  ["ports", { hitns: null }, 'unknown field "hitns"'],
  ["subnets", { dhcp: false }, 'unknown field "dhcp"'],
  ["ports", { hardware_offload_type: "switchdev" }, "asks for hardware offload"],
  ["ports", { pvlan_type: "isolated" }, "asks for a private VLAN"],
  ["ports", { trusted: true }, "asks for a trusted"],
  ["networks", { metadata_enabled: false }, "asks for a network without metadata"],
  ["routers", { evpn_vni: 0 }, "asks for EVPN"],
  ["routers", { external_gateways: [gateway, gateway] }, "asks for several gateways"],
  ["routers", { external_gateway_info: null }, "external_gateways: is read-only"],
])("in %s, %j is refused", (collection, fields, complaint) => {
  expect(withFields(collection, fields).errors.join()).toContain(complaint);
});

test("in what a person typed, every unknown key is an error", () => {
  expect(describeNode({ networks: [{ name: "a", teleport_mode: false }] }).errors.join()).toContain("unknown field");
});
