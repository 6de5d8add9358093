import { readFileSync } from "node:fs";
import { emptyModel } from "nucleon/internal";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { omit } from "../../../../src/model/omit.ts";
import { afterCommand, describeNode } from "../../support/cloud.ts";

const HTTP = { protocol: "tcp", external_port: 8080, internal_port_id: "web1", internal_port: 80 };
const ranges = (external_port_range, internal_port_range) => ({
  protocol: "tcp",
  internal_port_id: "web1",
  external_port_range,
  internal_port_range,
});

function cloudWith(port_forwardings: object[], edit = (_cloud) => {}) {
  const cloud = parse(readFileSync("examples/cloud.yaml", "utf8"));
  cloud.floatingips.push({ floating_ip_address: "203.0.113.21", floating_network_id: "public", port_forwardings });
  edit(cloud);
  return cloud;
}

const distribute = (cloud) => {
  cloud.config.agent.enable_distributed_routing = true;
  cloud.config.agent.l2_population = true;
  cloud.routers[0].distributed = true;
};

function behindSecondRouter(cloud) {
  cloud.routers[0].interfaces = ["web-v4"];
  cloud.routers.push({ name: "other", interfaces: ["db-v4"], external_gateway_info: { network_id: "public" } });
}

test("a forwarding gets its ranges and address, and its floating IP the router", () => {
  const { node, errors } = describeNode(cloudWith([HTTP, { ...ranges("5000-5009", 53), protocol: "UDP" }]));
  expect(errors).toEqual([]);
  const fip = node.named("floatingips", "203.0.113.21");
  expect(fip).toMatchObject({ port_id: null, router_id: node.named("routers", "edge").id });
  const common = { floatingip_id: fip.id, internal_ip_address: "10.0.1.10", source: "file" };
  expect(node.cloud.port_forwardings).toMatchObject([
    { ...common, protocol: "tcp", external_port_range: "8080:8080", internal_port_range: "80:80" },
    { ...common, protocol: "udp", external_port_range: "5000:5009", internal_port_range: "53:53" },
  ]);
});

test("one at the top level, or with a port and its range, is the same forwarding", () => {
  const [nested, onTop, both] = [
    cloudWith([HTTP]),
    cloudWith([], (cloud) => Object.assign(cloud, { port_forwardings: [{ ...HTTP, floatingip_id: "203.0.113.21" }] })),
    cloudWith([{ ...HTTP, external_port_range: "8080:8080", internal_port_range: "80" }]),
  ].map((cloud) => describeNode(cloud).model.cloud);
  expect(nested.port_forwardings).toHaveLength(1);
  expect([onTop, both]).toEqual([nested, nested]);
});

test.each([
  ["external_port_range: tcp port 8080 overlaps 8000:8080", [HTTP, ranges("8000:8080", 22)]],
  ["also as port_forwarding tcp/8080 to 10.0.1.10", [HTTP, { ...HTTP, internal_port_id: "db1" }]],
  ["is not floatingip 203.0.113.21, in which it stands", [{ ...HTTP, floatingip_id: "203.0.113.20" }]],
  ["is declared twice", [HTTP, { ...HTTP, internal_port: 81 }]],
  ["internal_port_range: tcp port 80 overlaps 80", [HTTP, { ...HTTP, external_port: 8081 }]],
  ["has 3 ports, and the external range has 2", [ranges("1:2", "1:3")]],
  ["has 2 ports, and the external range has 1", [ranges(1, "1:2")]],
  ['"9:8" is not a port, or a range', [ranges("9:8", 1)]],
  ["external_port: 0 is not a whole number", [{ ...HTTP, external_port: 0 }]],
  ["internal_port: is required", [{ ...HTTP, internal_port: undefined }]],
  ["external_port: contradicts external_port_range", [{ ...HTTP, external_port_range: "1:1" }]],
  ['"sctp" is not one of tcp, udp', [{ ...HTTP, protocol: "sctp" }]],
  ['there is no port "web9"', [{ ...HTTP, internal_port_id: "web9" }]],
  ["port web1 has no IPv4 address 10.0.1.11", [{ ...HTTP, internal_ip_address: "10.0.1.11" }]],
  ["has several IPv4 addresses", [HTTP], (cloud) => cloud.ports[0].fixed_ips.push("10.0.1.12")],
  ["is a network:probe port", [HTTP], (cloud) => Object.assign(cloud.ports[0], { device_owner: "network:probe" })],
  ["stands for a port as a whole", [HTTP], (cloud) => Object.assign(cloud.floatingips[1], { port_id: "db1" })],
  ["no router joins", [{ ...HTTP, internal_port_id: "db1" }], (cloud) => cloud.routers[0].interfaces.pop()],
  ["port db1 is behind another router", [HTTP, { ...ranges(1, 1), internal_port_id: "db1" }], behindSecondRouter],
  ["than the limit of 1000", Array.from({ length: 1001 }, (_, index) => ranges(index + 1, index + 1))],
])("refused: %s", (complaint, forwardings, edit = undefined) => {
  expect(describeNode(cloudWith(forwardings, edit)).errors).toContainEqual(expect.stringContaining(complaint));
});

test("a distributed router forwards to a VM that has a floating IP of its own", () => {
  expect(describeNode(cloudWith([{ ...HTTP, internal_port_id: "web2" }], distribute)).errors).toEqual([]);
});

test("TCP and UDP may share a port, and ranges may touch", () => {
  const cloud = cloudWith([HTTP, { ...HTTP, protocol: "udp" }, ranges("8081:8082", "81:82"), ranges("1:8079", 1)]);
  expect(describeNode(cloud).errors).toEqual([]);
});

test("a command's forwarding outlives the file, until the file takes it over", () => {
  const fields = { ...HTTP, floatingip_id: "203.0.113.21" };
  const { model } = describeNode(cloudWith([]), { stored: emptyModel() });
  const stored = afterCommand(model, (edit) => edit.put("port_forwardings", undefined, fields, () => "typed"));
  const after = (forwardings) => describeNode(cloudWith(forwardings), { stored }).model.cloud.port_forwardings;
  expect(after([])).toMatchObject([{ source: "command", internal_port_range: "80:80" }]);
  expect(after([{ ...HTTP, internal_port: 81 }])).toMatchObject([{ source: "file", internal_port_range: "81:81" }]);
});

test("a forwarding goes with its floating IP, and is set aside with its port", () => {
  const stored = afterCommand(describeNode(cloudWith([])).model, (edit) => {
    edit.put("floatingips", undefined, { floating_ip_address: "203.0.113.22", floating_network_id: "public" }, String);
    edit.put("port_forwardings", undefined, { ...HTTP, floatingip_id: "203.0.113.22" }, String);
  });
  const [{ internal_port_id: id }] = stored.cloud.port_forwardings;
  expect(omit(stored.cloud, [{ collection: "ports", id }]).port_forwardings).toEqual([]);
  const after = afterCommand(stored, (edit) =>
    edit.remove("floatingips", edit.stored.named("floatingips", "203.0.113.22")),
  );
  expect(after.cloud.port_forwardings).toEqual([]);
});

test("of two routers that reach the target, the one that the floating IP names forwards, or else the subnet's gateway", () => {
  const routerFor = (router_id?: string) => {
    const cloud = cloudWith([HTTP]);
    cloud.routers.push({ name: "second", external_gateway_info: { network_id: "public" } });
    cloud.ports.push({
      name: "side",
      network_id: "web",
      device_owner: "network:router_interface",
      device_id: "second",
    });
    Object.assign(cloud.floatingips[1], { router_id });
    const { node } = describeNode(cloud);
    return node.get("routers", node.cloud.floatingips[1].router_id).name;
  };
  expect([routerFor(), routerFor("second")]).toEqual(["edge", "second"]);
});

test("a new forwarding that overlaps stored ones is the only one blamed", () => {
  const stored = describeNode(cloudWith([HTTP, ranges(8081, 81)])).model;
  const { errors } = describeNode(cloudWith([HTTP, ranges(8081, 81), ranges("8000:8100", 22)]), { stored });
  expect(errors).toEqual([expect.stringContaining("port_forwardings[2].external_port_range")]);
});
