import { expect, test } from "vitest";
import { placementOpt, placementReport } from "../../../../plugins/rpc/agents/placement.ts";
import { describeNode } from "../../support/cloud.ts";

const reportWith = (ovs: object) => {
  const { node, errors } = describeNode({ config: { ovs: { bridge_mappings: "a:br-a,b:br-b", ...ovs } } });
  expect(errors).toEqual([]);
  return placementReport(node.config, "n1", "n1.example.org");
};

const INVENTORY = { allocation_ratio: 1, min_unit: 1, step_size: 1, reserved: 0 };

test("a node without the options reports what Neutron's agent does", () => {
  expect(reportWith({})).toEqual({
    resource_provider_bandwidths: {},
    resource_provider_inventory_defaults: INVENTORY,
    resource_provider_packet_processing_inventory_defaults: INVENTORY,
    resource_provider_packet_processing_with_direction: {},
    resource_provider_packet_processing_without_direction: {},
    resource_provider_hypervisors: {
      "br-a": "n1.example.org",
      "br-b": "n1.example.org",
      rp_tunnelled: "n1.example.org",
    },
  });
});

test("an empty rate is null, an empty name is the host, and an inventory replaces the default whole", () => {
  const report = reportWith({
    resource_provider_bandwidths: "br-a:1000:, br-b, rp_tunnelled:0:5",
    resource_provider_packet_processing_with_direction: ":10:20,other::7",
    resource_provider_inventory_defaults: "allocation_ratio:1.5, max_unit:9",
    resource_provider_hypervisors: "br-a:one",
    resource_provider_default_hypervisor: "two",
  });
  expect(report.resource_provider_inventory_defaults).toEqual({ allocation_ratio: 1.5, max_unit: 9 });
  expect(report).toMatchObject({
    resource_provider_bandwidths: {
      "br-a": { egress: 1000, ingress: null },
      "br-b": { egress: null, ingress: null },
      rp_tunnelled: { egress: 0, ingress: 5 },
    },
    resource_provider_packet_processing_with_direction: {
      n1: { egress: 10, ingress: 20 },
      other: { egress: null, ingress: 7 },
    },
    resource_provider_hypervisors: { "br-a": "one", "br-b": "two", rp_tunnelled: "two" },
  });
});

test("the tunnels name no hypervisor that Neutron 21 would fail to find", () => {
  const { resource_provider_hypervisors } = reportWith({ resource_provider_hypervisors: "br-a:one,br-b:one" });
  expect(resource_provider_hypervisors).toEqual({ "br-a": "one", "br-b": "one" });
});

test.each([
  ["bandwidths", "br-a:1", "BRIDGE:EGRESS:INGRESS"],
  ["bandwidths", "br-a:-1:1", "a whole number"],
  ["bandwidths", "br-a:1:1,br-a:2:2", "listed twice"],
  ["packetRates", "n1:1:2", "HYPERVISOR:ANY"],
  ["inventory", "total:1", "one of allocation_ratio"],
  ["inventory", "allocation_ratio:-1", "a number of 0 or more"],
  ["hypervisors", "br-a", "KEY:VALUE"],
])("%s = %s is refused", (name, text, reason) => {
  expect(() => placementOpt[name].parse(text)).toThrow(reason);
});
