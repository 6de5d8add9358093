import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";

function metered(rules: object[], labels: object[] = [{ id: "a" }]) {
  const { desired, errors } = describeNode({
    networks: [{ name: "public", "router:external": true }, { name: "net" }],
    subnets: [
      { network_id: "public", cidr: "203.0.113.0/24" },
      ...["10.0.0.0/24", "2001:db8::/64"].map((cidr) => ({ network_id: "net", cidr })),
    ],
    routers: [
      { name: "edge", project_id: "ours", interfaces: ["net"], external_gateway_info: { network_id: "public" } },
    ],
    metering_labels: labels,
    metering_label_rules: rules.map((rule) => ({ metering_label_id: "a", direction: "egress", ...rule })),
  });
  const rulesIn = (family: number) =>
    desired
      .all("chain")
      .filter((chain) => chain.family === family && chain.name === "r-a")
      .flatMap((chain) =>
        chain.rules.map((rule) => rule.replace(/qg-\S+/, "qg").replace("neutron-meter-l-a", "count")),
      );
  const counting = desired.all("counter").flatMap(({ total, source }) => (source ? total : []));
  return { errors, 4: rulesIn(4), 6: rulesIn(6), labels: [...new Set(counting)] };
}

test("exclusions come first, and a prefix keeps a rule to its own IP version", () => {
  expect(metered([{}, { destination_ip_prefix: "192.0.2.0/24", excluded: true }])).toMatchObject({
    4: ["-d 192.0.2.0/24 -o qg -j RETURN", "-o qg -g count"],
    6: ["-o qg -g count"],
  });
  expect(metered([{ destination_ip_prefix: "::/0" }])).toMatchObject({ 4: [], 6: ["-o qg -g count"] });
});

test("remote_ip_prefix is the guest's side in both directions", () => {
  const rules = ["egress", "ingress"].map((direction) => ({ direction, remote_ip_prefix: "10.0.0.0/25" }));
  expect(metered(rules)[4]).toEqual(["-s 10.0.0.0/25 -o qg -g count", "-d 10.0.0.0/25 -i qg -g count"]);
});

test("a router is counted by its project's labels, by shared ones, and by those of no project", () => {
  const labels = [
    { id: "a" },
    { id: "own", project_id: "ours" },
    { id: "foreign", project_id: "theirs" },
    { id: "shared", project_id: "theirs", shared: true },
  ];
  expect(metered([], labels).labels).toEqual(["a", "own", "shared"]);
});

test.each([
  [{ source_ip_prefix: "10.0.0.0/24", destination_ip_prefix: "::/0" }, "no packet goes from"],
  [{ source_ip_prefix: "10.0.0.0/24", remote_ip_prefix: "10.0.0.0/24" }, "cannot stand beside"],
])("the rule %j is refused", (rule, reason) => {
  expect(metered([rule]).errors).toEqual([expect.stringContaining(reason)]);
});

test("two labels that would share a chain are refused", () => {
  const { errors } = metered([], [{ id: "0123456789ab-1" }, { id: "0123456789ab-2" }]);
  expect(errors).toEqual([expect.stringContaining("would count as one")]);
});
