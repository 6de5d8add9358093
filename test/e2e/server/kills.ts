import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect } from "vitest";
import { expectUndisturbed } from "../faults/bystanders.ts";
import { type Lab, waitFor } from "../support/lab.ts";
import { LONG, SEED } from "../support/seed.ts";
import { allActive, expectPackets } from "./example.ts";
import type { Client, LabServer } from "./server.ts";

const PROJECT = "churn";
const round = fc.record({
  /** From the first acknowledged write to the kill. */
  afterMs: fc.nat(500),
  /** The next start is killed too, this long after its launch. */
  atStartMs: fc.option(fc.nat(600), { freq: 2 }),
});

/** Makes routed networks with DHCP until the server goes, and notes each acknowledged resource's path. */
async function churn(admin: Client, made: string[]): Promise<void> {
  const [outside] = await admin.list("networks?name=public");
  const make = async (collection: string, fields: object) => {
    const { id } = await admin.create(collection, { ...fields, project_id: PROJECT });
    made.push(`${collection}/${id}`);
    return id;
  };
  for (let count = 0; count < 3; count++) {
    const network_id = await make("networks", {});
    const subnet_id = await make("subnets", { network_id, ip_version: 4, cidr: "10.9.0.0/24" });
    const router = await make("routers", { external_gateway_info: { network_id: outside.id } });
    await admin.api("PUT", `routers/${router}/add_router_interface`, { subnet_id });
    await sleep(100);
  }
}

async function clear(admin: Client): Promise<void> {
  for (const { id, device_id } of await admin.list(`ports?project_id=${PROJECT}&device_owner=network:router_interface`))
    await admin.api("PUT", `routers/${device_id}/remove_router_interface`, { port_id: id });
  for (const collection of ["routers", "networks"])
    for (const { id } of await admin.list(`${collection}?project_id=${PROJECT}`))
      await admin.api("DELETE", `${collection}/${id}`);
}

/** A request that the kill cut off has no status. Any refusal is a fault. */
const unlessCutOff = (work: Promise<unknown>) =>
  work.then(
    () => undefined,
    (error) => (error.code ? undefined : error),
  );

/** Kills the server while it makes things, while it starts, and while it removes them. */
async function killRepeatedly(server: LabServer, flags: string[]): Promise<void> {
  const killAfter = (ms: number) => sleep(ms).then(() => server.stop("SIGKILL"));
  for (const { afterMs, atStartMs } of fc.sample(fc.noBias(round), { seed: SEED, numRuns: LONG ? 30 : 2 })) {
    const made: string[] = [];
    const making = unlessCutOff(churn(server.admin.withoutRepeats(), made));
    await waitFor(() => made.length > 0);
    await killAfter(afterMs);
    expect(await making).toBeUndefined();
    if (atStartMs !== null) {
      server.launch(...flags);
      await killAfter(atStartMs);
    }
    await server.start(...flags);
    for (const path of made) expect(await server.admin.verdict("GET", path), path).toBe("200");
    const count = async (query: string) => (await server.admin.list(`${query}&project_id=${PROJECT}`)).length;
    await waitFor(async () => (await count("ports?device_owner=network:dhcp")) === (await count("subnets?")));
    await allActive(server);

    const clearing = unlessCutOff(clear(server.admin.withoutRepeats()));
    await killAfter(afterMs / 4);
    expect(await clearing).toBeUndefined();
    await server.start(...flags);
    await clear(server.admin);
  }
}

/** The lab has the example cloud at work. */
export async function expectToOutlastKills(lab: Lab, server: LabServer, ...flags: string[]): Promise<void> {
  const snapshots = () => Promise.all(lab.nodes.map((node) => node.snapshot()));
  const before = await snapshots();
  await expectUndisturbed(lab, async () => {
    await killRepeatedly(server, flags);
    await expect.poll(snapshots, { timeout: 90_000, interval: 500 }).toEqual(before);
  });
  await expectPackets(lab);
}
