import { describe, expect, test } from "vitest";
import { forwarding, forwardingCloud, ROUTINGS, type Routing, SHARED } from "../../../e2e/port-forwarding/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

function rendered(routing: Routing, forwardings: object[], host = "n1") {
  const { desired, errors } = describeNode(forwardingCloud(routing, forwardings), { host });
  expect(errors).toEqual([]);
  const prerouting = desired.all("chain").filter(({ table, name }) => table === "nat" && name === "PREROUTING");
  return {
    desired,
    /** Each with the prefix of its namespace. */
    rules: prerouting.flatMap(({ netns, rules }) => rules.map((rule) => `${netns?.split("-")[0]}: ${rule}`)),
    // A probe carries the whole cloud, to name a holder. What it says of this node is in its claims.
    mentionsAddress: desired.some((object) => JSON.stringify(object).includes(SHARED)),
    connections: desired.all("connections").filter(({ id }) => id.includes(SHARED)),
  };
}

test.each([
  ["tcp", 8080, 80, "-p tcp -m tcp --dport 8080 -j DNAT --to-destination 10.0.2.11:80"],
  ["udp", "9000:9002", 53, "-p udp -m udp --dport 9000:9002 -j DNAT --to-destination 10.0.2.11:53"],
  ["udp", "9000:9002", "9000:9002", "-p udp -m udp --dport 9000:9002 -j DNAT --to-destination 10.0.2.11"],
  ["tcp", "9000:9002", "80:82", "-p tcp -m tcp --dport 9000:9002 -j DNAT --to-destination 10.0.2.11:80-82/9000"],
])("%s %s to %s", (protocol, external, internal, rule) => {
  const { rules } = rendered("central", [forwarding(protocol, external, "db2", internal)]);
  expect(rules.filter((one) => one.includes(SHARED))).toEqual([`qrouter: -d ${SHARED}/32 ${rule}`]);
});

test("a change of protocol, ports or VM replaces the connections object", () => {
  const variants = [
    forwarding("tcp", 8080, "db2", 80),
    forwarding("udp", 8080, "db2", 80),
    forwarding("tcp", "8080:8081", "db2", 80),
    forwarding("tcp", 8080, "db1", 80),
    forwarding("tcp", 8080, "db2", 81),
  ].flatMap((one) => rendered("central", [one]).connections);
  expect(new Set(variants.map(({ id }) => id)).size).toBe(5);
  expect(variants[2]?.filters).toEqual([
    { family: 4, protocol: 6, destination: SHARED, destinationPorts: [8080, 8081], replySource: "10.0.2.11" },
  ]);
});

describe.each(ROUTINGS)("on a %s router", (routing) => {
  const toDb2 = [forwarding("tcp", 8080, "db2", 80)];

  test("the rule is on the gateway's node only, after the mark for packets from outside", () => {
    const prefix = routing === "central" ? "qrouter" : "snat";
    const rules = rendered(routing, toDb2).rules.filter((rule) => rule.startsWith(prefix));
    expect([rules[0], rules.at(-1)]).toEqual([expect.stringContaining("-j MARK"), expect.stringContaining(SHARED)]);
    expect(rendered(routing, toDb2, "n3").rules.join()).not.toContain(SHARED);
  });

  test("a floating IP without forwardings is on no node", () => {
    expect(rendered(routing, toDb2).mentionsAddress).toBe(true);
    for (const host of ["n1", "n2", "n3"]) expect(rendered(routing, [], host).mentionsAddress).toBe(false);
  });
});

test.each(["distributed", "vpc"] as const)(
  "on a %s router, only a forwarded VM's own floating IP costs its node anything",
  (routing) => {
    const onN2 = (forwardings: object[]): string => {
      const { desired } = rendered(routing, forwardings, "n2");
      return JSON.stringify([desired.all("chain"), desired.all("rule"), desired.all("flows")]);
    };
    expect(onN2([forwarding("tcp", 8080, "db1", 80)])).toBe(onN2([forwarding("tcp", 8080, "db2", 80)]));
    expect(onN2([forwarding("tcp", 8080, "web2", 80)])).toMatch(/--sport 80 |ct_tp_src=80/);
  },
);
