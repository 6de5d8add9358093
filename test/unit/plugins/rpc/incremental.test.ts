// The agents assemble and report only what has changed. That must give what doing it all again would.
import * as fc from "fast-check";
import { same } from "nucleon/internal";
import { expect, test, vi } from "vitest";
import { Assembly } from "../../../../plugins/rpc/agents/cloud/assembly.ts";
import { AGENT_NAMES } from "../../../../plugins/rpc/index.ts";
import { seeded } from "../../support/mangle.ts";
import { agentsOf, answers, portBody } from "./server.ts";
import { EVENT, GUESTS, serverOf, WORLD } from "./world.ts";

const OPTIONS = {
  "agent.enable_distributed_routing": "true",
  "DEFAULT.agent_mode": "dvr_snat",
  "agent.extensions": "qos,port_forwarding",
};

const TROUBLE = fc.constantFrom(
  ...Array(6).fill({}),
  { failures: [{ netns: "qrouter-r0" }, { netns: "qdhcp-net0" }] },
  { setAside: [{ collection: "ports", id: "vm0", reason: "the kernel refuses it" }] },
);

const HISTORY = fc.record({
  world: WORLD,
  isNucleon: fc.boolean(),
  agents: fc.constantFrom([...AGENT_NAMES], [...AGENT_NAMES], ["ovs", "l3"], ["dhcp", "l3"]),
  steps: fc.array(fc.record({ events: fc.array(EVENT, { minLength: 1, maxLength: 3 }), trouble: TROUBLE }), {
    minLength: 5,
    maxLength: 12,
  }),
});

/** A node's agents under that server. A step is some events, a pass, and its reports. */
async function nodeIn({ world, isNucleon, agents }) {
  const { table, reports, happen } = serverOf(world, isNucleon);
  const node = await agentsOf(table, { agents, options: OPTIONS, wired: GUESTS.slice(0, 3) });
  const { facts } = node.found;
  const tap = facts.switch.ports.get("vm0");
  let plugs = 0;
  function replug({ kind, id }) {
    const ports = new Map(facts.switch.ports);
    ports.delete(id);
    if (kind === "plug") ports.set(id, { ...tap, name: id, portId: id, uuid: `${++plugs}`, ofport: 10 + plugs });
    facts.switch = { ...facts.switch, ports };
  }
  async function take(events) {
    for (const event of events) {
      if (event.kind === "sync") node.agentSet.resync();
      if (event.kind.endsWith("plug")) replug(event);
      for (const message of happen(event)) await node.send(...message);
    }
    return node.pass();
  }
  return { ...node, reports, take };
}

function expectSameObjects(before: object, after: object): void {
  if (same(before, after)) expect(after).toBe(before);
  for (const [collection, resources] of Object.entries(after)) {
    if (same(resources, before[collection])) expect(resources).toBe(before[collection]);
    for (const resource of resources)
      expect(resource).toBe(before[collection].find((one) => same(one, resource)) ?? resource);
  }
}

test("after any notifications the cloud is what a new assembly gives, and what is unchanged is the same object", async () => {
  const filled = new Set<string>();
  await fc.assert(
    fc.asyncProperty(HISTORY, async (history) => {
      const { agentSet, first, take } = await nodeIn(history);
      let last = first;
      for (const { events, trouble } of history.steps) {
        const next = await take(events);
        const fresh = new Assembly(agentSet.context, agentSet.shared, [...agentSet.agents.values()]);
        expect(fresh.update(last.cloud)).toEqual(agentSet.assembly.update(last.cloud));
        expectSameObjects(last.cloud, next.cloud);
        for (const [collection, resources] of Object.entries(next.cloud))
          if (resources.length > 0) filled.add(collection);
        next.tell(trouble);
        last = next;
      }
      agentSet.stop();
    }),
    seeded(30),
  );
  expect([...filled]).toEqual(
    expect.arrayContaining(["floatingips", "port_forwardings", "address_groups", "qos_policies"]),
  );
}, 600_000);

test("after any pass, going over every port and router finds nothing more to report", async () => {
  let reported = 0;
  await fc.assert(
    fc.asyncProperty(HISTORY, async (history) => {
      const { agentSet, take, reports } = await nodeIn(history);
      for (const { events, trouble } of history.steps) {
        const { tell } = await take(events);
        tell(trouble);
        await agentSet.drain().catch(() => {});
        reported += reports.splice(0).length;
        agentSet.assembly.touchAll();
        tell(trouble);
        await agentSet.drain().catch(() => {});
        expect(reports).toEqual([]);
      }
      agentSet.stop();
    }),
    seeded(30),
  );
  expect(reported).toBeGreaterThan(0);
}, 600_000);

test("another port's change leaves a large group's addresses unread", async () => {
  const table = answers();
  const { IPv4: members } = table.security_group_info_for_devices.sg_member_ips.group;
  members.push(...Array.from({ length: 300 }, (_, n) => [`172.16.${n >> 7}.${(n & 127) * 2}`, null]));
  const { agentSet, first, send, pass, calls } = await agentsOf(table);
  const cached = agentSet.agents.get("ovs").groups.cache.get("group").remotes.get("group");
  const cidr = vi.fn(() => "10.0.0.11/32");
  Object.defineProperty(cached[0], "cidr", { get: cidr });
  calls.length = 0;
  await send("dhcp_agent", "port_create_end", { payload: { port: portBody("new", 30) } });
  await send("q-agent-notifier-security_group-update", "security_groups_member_updated", {
    security_groups: ["other"],
  });
  const { cloud } = await pass();
  expect(cloud.ports).toHaveLength(first.cloud.ports.length + 1);
  expect(cloud.security_groups).toBe(first.cloud.security_groups);
  expect(cloud.security_groups[0].member_addresses).toHaveLength(301);
  expect([calls, cidr.mock.calls]).toEqual([[], []]);
});
