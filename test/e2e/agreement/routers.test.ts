import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../support/lab.ts";
import { PORT, type Probe, runAll } from "./probes.ts";
import { FAR, FAR6, SHARED, TOPOLOGIES } from "./topologies.ts";

const KINDS = {
  central: {},
  distributed: { enable_distributed_routing: true },
  vpc: { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true },
};

function cloudOf(kind: keyof typeof KINDS) {
  const resources: Record<string, object[]> = {};
  for (const part of [SHARED, ...TOPOLOGIES.flatMap(({ parts }) => parts)])
    for (const [collection, list] of Object.entries(part))
      resources[collection] = [...(resources[collection] ?? []), ...list];
  return {
    config: {
      ovs: { bridge_mappings: "physnet1:br-ex" },
      agent: { tunnel_types: "vxlan", ...KINDS[kind] },
    },
    hosts: [1, 2, 3].map((number) => ({
      name: `n${number}`,
      local_ip: `198.51.100.1${number}`,
      uplinks: { "br-ex": "eth-ex" },
      roles: number === 1 ? ["l3"] : [],
    })),
    ...resources,
    routers: resources.routers.map((router) => ({ distributed: kind !== "central", ...router })),
  };
}

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.up(cloudOf("central"), { static: true });
  await lab.on("outside").sh(`ip link set lo up; ip address add ${FAR} dev lo; ip address add ${FAR6} dev lo`);
  for (const [name, script] of TOPOLOGIES.flatMap(({ setup = {} }) => Object.entries(setup)))
    await lab.on(name).sh(script);
  const servers = ["outside", ...TOPOLOGIES.flatMap(({ servers = [] }) => servers)];
  await Promise.all(servers.map((name) => lab.on(name).listen(PORT)));
});
afterAll(() => lab?.down());

describe.each(Object.keys(KINDS) as (keyof typeof KINDS)[])("%s routers", (kind) => {
  let outcomes: Map<Probe, string>;
  beforeAll(async () => {
    await lab.apply(cloudOf(kind));
    await lab.on("outside").run("ip neighbour flush all");
    outcomes = await runAll(
      lab,
      TOPOLOGIES.flatMap(({ checks }) => checks),
    );
  });

  test.each(TOPOLOGIES)("$name", ({ checks }) => {
    expect(checks.map(([from, probe]) => `${from}: ${probe.what}: ${outcomes.get(probe)}`)).toEqual(
      checks.map(([from, probe, wanted]) => `${from}: ${probe.what}: ${wanted}`),
    );
  });

  test("a second apply changes nothing, and warns of nothing", async () => {
    for (const result of await lab.apply(cloudOf(kind))) expect(result).toMatchObject({ changed: false, warnings: [] });
  });
});
