// Whatever the API accepts is a cloud file that a node applies, and that another server imports unchanged.
import * as fc from "fast-check";
import { deriveId } from "nucleon/internal";
import { afterEach, expect, test, vi } from "vitest";
import { describeNode } from "../../support/cloud.ts";
import { InMemory } from "./in-memory.ts";
import { randomRequests } from "./random-requests.ts";

// Only the iptables driver matches the ports of DCCP, and a server that has no agents yet allows for it.
const NODE_OPTIONS = {
  securitygroup: { firewall_driver: "iptables_hybrid" },
  ovs: { bridge_mappings: "physnet1:br-ex", local_ip: "198.51.100.11" },
  agent: { tunnel_types: "vxlan", l2_population: true, enable_distributed_routing: true },
};

/** An import sets addresses aside for DHCP servers, and drops the filters of a router's ports, which do nothing. */
const meaningOf = ({ ports = [], ...cloud }) => ({
  ...cloud,
  ports: ports
    .filter(({ device_owner }) => device_owner !== "network:dhcp")
    .map((port) => ({ ...port, fixed_ips: new Set(port.fixed_ips) }))
    .map(({ port_security_enabled, security_groups, allowed_address_pairs, ...port }) =>
      port.device_owner?.startsWith("network:")
        ? port
        : { ...port, port_security_enabled, security_groups, allowed_address_pairs },
    ),
});

/** A server's agents do without an address in a subnet that is full. A file has no agents to wait, so it asks for room. */
const isNotForLackOfRoom = (error: string) =>
  !/no address is left in .* for the (DHCP server|floating IP gateway)/.test(error);

/** That driver carries no trunks, which the node says once it has read the whole file. */
const isNotForTheDriver = (error: string) => !error.includes("cannot be carried under the iptables_hybrid");

/** A server that has no agents cannot know which physical networks a host will map. */
const isNotForTheMappings = (error: string) => !error.includes("is on several segments");

afterEach(() => vi.restoreAllMocks());

test("whatever the API accepts exports, applies and imports again", async () => {
  const accepted = new Set<string>();
  const property = fc.asyncProperty(fc.noShrink(fc.integer()), async (seed) => {
    // Lists are in the order of their ids, so those must follow from the seed too.
    let count = 0;
    vi.spyOn(crypto, "randomUUID").mockImplementation(() => deriveId(`${seed}/${count++}`) as never);
    const [from, to] = [await InMemory.start(), await InMemory.start()];
    for (const name of await randomRequests(from, seed, 180)) accepted.add(name);
    expect(from.failures).toEqual([]);
    const exported = await from.export();
    expect(
      describeNode({ ...exported, config: NODE_OPTIONS })
        .errors.filter(isNotForLackOfRoom)
        .filter(isNotForTheDriver)
        .filter(isNotForTheMappings),
    ).toEqual([]);
    await to.import(exported);
    expect(meaningOf(await to.export())).toEqual(meaningOf(exported));
  });
  await fc.assert(property, {
    seed: Number(process.env.NUCLEON_SEED ?? 1),
    numRuns: process.env.NUCLEON_LONG ? 300 : 8,
  });
  expect([...accepted].sort()).toEqual(randomRequests.names);
}, 600_000);
