import { describe, expect, test } from "vitest";
import { callerOf, instanceIn } from "../../../../plugins/metadata/callers.ts";
import { novaOrigin } from "../../../../plugins/metadata/nova.ts";
import { allProxies } from "../../../../plugins/metadata/proxies.ts";
import { describeNode } from "../../support/cloud.ts";

/** Nothing here is started or asked: the tests only describe a node. */
const nodeWith = (options: object = {}) =>
  describeNode({
    config: { DEFAULT: { nova_metadata_host: "nova.test", ...options } },
    networks: ["routed", "island"].map((id) => ({ id, name: id })),
    subnets: ["routed", "island"].map((network_id) => ({ network_id, cidr: "10.0.0.0/24" })),
    routers: [{ id: "edge", name: "edge", interfaces: ["routed"] }],
    ports: [
      { id: "a", network_id: "routed", fixed_ips: ["10.0.0.9"], device_id: "vm-a", project_id: "ours" },
      { id: "b", network_id: "island", fixed_ips: ["10.0.0.9"], mac_address: "fa:16:3e:00:00:02" },
    ],
  });

test.each([
  [{ nova_metadata_host: undefined, force_metadata: true }, []],
  [{}, ["edge"]],
  [{ enable_isolated_metadata: true }, ["edge", "island"]],
  [{ force_metadata: true }, ["edge", "routed", "island"]],
  [{ enable_metadata_proxy: false }, []],
])("with %j the proxies are %j", (options, names) => {
  expect(allProxies(nodeWith(options).node).map(({ resource }) => resource.name)).toEqual(names);
});

test.each([
  [{ nova_client_cert: "/etc/nova.pem" }, "half of a client certificate"],
  [{ metadata_proxy_socket: `/run/${"x".repeat(100)}` }, "ends at 97 bytes"],
])("the options %j are refused", (options, reason) => {
  expect(nodeWith(options).errors).toEqual([expect.stringContaining(reason)]);
});

test("a certificate that is not there gives a warning", () => {
  const { warnings } = nodeWith({ nova_metadata_protocol: "https", auth_ca_cert: "/nowhere/nova.pem" });
  expect(warnings).toEqual([expect.stringContaining("there is no file /nowhere/nova.pem")]);
});

test("Nova may have an IPv6 address", () => {
  expect(novaOrigin(nodeWith({ nova_metadata_host: "2001:db8::1" }).node.config)).toBe("http://[2001:db8::1]:8775");
});

describe("a caller", () => {
  const [ROUTER, ISLAND] = [{ "X-Neutron-Router-ID": "edge" }, { "X-Neutron-Network-ID": "island" }];
  const [A, B] = [
    { id: "vm-a", projectId: "ours" },
    { id: "b", projectId: "" },
  ];

  test.each([
    ["behind a router", ROUTER, "10.0.0.9", A],
    ["with the same address on another network", ISLAND, "10.0.0.9", B],
    ["written as mapped IPv6, after what the guest wrote", ROUTER, "10.0.0.1, ::ffff:10.0.0.9", A],
    ["at its link-local address", ISLAND, "fe80::f816:3eff:fe00:2", B],
    ["at the link-local address of another network's guest", ROUTER, "fe80::f816:3eff:fe00:2", undefined],
    ["at the router's own address", ROUTER, "10.0.0.1", undefined],
    ["behind an unknown router", { "X-Neutron-Router-ID": "gone" }, "10.0.0.9", undefined],
  ])("%s", (_, place, ip, instance) => {
    const caller = callerOf(new Headers({ ...place, "X-Forwarded-For": ip }));
    expect(caller ? instanceIn(nodeWith().node, caller) : "no caller").toEqual(instance);
  });

  test.each([[{}], [{ ...ROUTER, ...ISLAND }]])("must come from exactly one place, not %j", (places) => {
    expect(callerOf(new Headers({ ...places, "X-Forwarded-For": "10.0.0.9" }))).toBeUndefined();
  });
});
