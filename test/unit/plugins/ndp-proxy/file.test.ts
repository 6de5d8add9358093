import { expect, test } from "vitest";
import { named } from "../../../e2e/dvr/cloud.ts";
import { ROUTINGS, type Routing } from "../../../e2e/port-forwarding/cloud.ts";
import { publish, scopedCloud, WEB1_V6, WEB2_V6 } from "../../../e2e/router-extensions/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

const publishing = (routing?: Routing) => scopedCloud(routing, { enable_ndp_proxy: true }, [publish("web2")]);
const entriesOf = ({ desired }) =>
  desired.all("neighbour").flatMap(({ netns, ip, mac }) => (mac ? [] : `${netns.split("-")[0]} ${ip}`));

test.each(ROUTINGS)("on a %s router, the gateway's namespace alone answers", (routing) => {
  const [onGateway, elsewhere] = ["n1", "n2"].map((host) => describeNode(publishing(routing), { host }));
  expect(entriesOf(onGateway)).toEqual([`${routing === "central" ? "qrouter" : "snat"} ${WEB2_V6}`]);
  expect(entriesOf(elsewhere)).toEqual([]);
});

test("the filter stands with no proxy, and proxies rest without the router's switch", () => {
  const rulesOf = ({ desired }) => desired.all("chain").flatMap(({ name, rules }) => (name === "NDP" ? rules : []));
  expect(rulesOf(describeNode(scopedCloud("central", { enable_ndp_proxy: true })))).toEqual(["-j DROP"]);
  const resting = describeNode(scopedCloud("central", {}, [publish("web2")]));
  expect([rulesOf(resting), entriesOf(resting)]).toEqual([[], []]);
  expect(resting.warnings).toEqual([expect.stringContaining("until it has enable_ndp_proxy")]);
});

test.each<[string, (cloud) => unknown, string]>([
  ["another port's address", ({ ndp_proxies: [proxy] }) => (proxy.ip_address = WEB1_V6), "is no IPv6 address of"],
  ["an IPv4 address", ({ ndp_proxies: [proxy] }) => (proxy.ip_address = "10.0.1.11"), "is no IPv6 address of"],
  ["a subnet off the router", ({ routers: [edge] }) => (edge.interfaces = ["web-v4"]), "is on no IPv6 subnet"],
  ["one address twice", (cloud) => cloud.ndp_proxies.push({ ...publish("web2"), name: "again" }), "already published"],
  ["another scope", ({ subnets }) => delete named(subnets, "web-v6").subnetpool_id, "nothing is routed from"],
  ["no scope at all", ({ subnetpools: [pool] }) => delete pool.address_scope_id, "needs a gateway with an IPv6"],
])("%s is refused", (_, spoil, message) => {
  const cloud = publishing();
  spoil(cloud);
  expect(describeNode(cloud).errors[0]).toContain(message);
});
