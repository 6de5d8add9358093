import { type Desired, emptyModel, Node, render } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { distributedCloud } from "../../../e2e/dvr/cloud.ts";
import { describeNode, engine } from "../../support/cloud.ts";

/** The rules of one chain, with each device named after its network. */
function rulesOf(node: Node, desired: Desired, prefix: string, table: string, chain: string): string[] {
  const networkOf = (id: string) =>
    node.get("networks", node.cloud.ports.find((port) => port.id.startsWith(id))?.network_id as string).name;
  return desired
    .all("chain")
    .filter((one) => one.netns?.startsWith(prefix) && one.family === 4 && one.table === table && one.name === chain)
    .flatMap(({ rules }) => rules)
    .map((rule) =>
      rule.replace(/(?:qr|qg|sg)-(\w\S+)/g, (_, id) => networkOf(id)).replace(/ -m conntrack.*-j/, " new"),
    );
}

/** The cloud as a server would give it, with these IPv4 address scopes by network. */
function underServer(distributed: boolean, scopes: Record<string, string>, server?: "nucleon") {
  const cloud = distributedCloud();
  cloud.routers[0].distributed = distributed;
  const { node: fromFile, model } = describeNode(cloud);
  const ports = model.cloud.ports.map((port) => ({
    ...port,
    address_scopes: { 4: scopes[fromFile.get("networks", port.network_id).name] },
  }));
  const served = { ...emptyModel(), ...model, serverDriven: true, server, cloud: { ...model.cloud, ports } };
  const node = new Node(served, fromFile.context);
  const desired = render(engine.features, node);
  const prefix = distributed ? "snat-" : "qrouter-";
  return {
    forward: rulesOf(node, desired, prefix, "filter", "FORWARD").sort(),
    scope: rulesOf(node, desired, prefix, "filter", "scope"),
    local: rulesOf(node, desired, "qrouter-", "filter", "scope").sort(),
    untranslated: rulesOf(node, desired, prefix, "nat", "PREROUTING").flatMap(
      (rule) => /^-i (\S+) .*0x80000000$/.exec(rule)?.[1] ?? [],
    ),
    liberal: desired.all("sysctl").filter(({ netns, key }) => netns?.startsWith(prefix) && key.endsWith("be_liberal")),
  };
}

describe.each([false, true])("a router with distributed: %s", (distributed) => {
  test("is shut behind SNAT under our server, and open under Neutron's", () => {
    expect(underServer(distributed, {}, "nucleon").forward).toEqual(["-i public new DROP"]);
    expect(underServer(distributed, {})).toMatchObject({ forward: [], untranslated: [], liberal: [{ value: "1" }] });
  });

  test("leaves an address scope only through NAT, and needs none inside it", () => {
    const { scope, local, untranslated } = underServer(distributed, {
      public: "routed",
      web: "routed",
      lan: "routed",
    });
    const inside = ["db -o lan", "db -o web", "lan -o db", "web -o db"].map((way) => `-i ${way} -j DROP`);
    expect(new Set(scope)).toEqual(new Set([...inside, "-i public -o db -j DROP"]));
    expect(local).toEqual(expect.arrayContaining(inside));
    expect(new Set(untranslated)).toEqual(new Set(["web", "lan"]));
  });
});
