// What the server makes of a kind's declaration, shown with a kind that no plugin has.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { conflictFault, field as f, fault, registerKinds } from "nucleon/internal";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { loadPlugins } from "../../../../plugins/server/plugins.ts";
import { conflict, fromKind, SYSTEM } from "../../../../plugins/server/sdk.ts";
import { Database } from "../../../../plugins/server/storage/database.ts";
import { exportCloud } from "../../../../plugins/server/transfer/export.ts";
import { importInto } from "./in-memory.ts";
import { serverWithProjects } from "./projects.ts";

const migrations = [
  ({ named, required, text, flag }) => [
    `create table taps (${named}, port_id ${required} references ports, network_id ${text} references networks,
      router_id ${text} references routers, snap integer not null, lossless ${flag})`,
  ],
];
const storage = { name: "tap", migrations, columns: { boolean: ["lossless"] } };

const hooks = {
  ports: {
    async beforeRemove({ db }, { id }) {
      if (await db.first("taps", { port_id: id, lossless: true })) throw conflict("PortTapped", "It is tapped.");
    },
  },
};

registerKinds([
  {
    collection: "taps",
    singular: "tap",
    schema: () =>
      f.mapping(
        {
          ...f.identity,
          port_id: f.reference,
          network_id: f.orNull(f.reference),
          router_id: f.orNull(f.reference),
          snap: f.orDerived(f.integer(1, 9000)),
          lossless: f.boolean.default(false),
        },
        f.bookkeeping,
      ),
    references: {
      port_id: { to: "ports", onDelete: "cascade" },
      network_id: { to: "networks", onDelete: "refuse" },
      router_id: { to: "routers", onDelete: "clear" },
    },
    complete: (tap, cloud) => ({
      ...tap,
      snap: tap.snap ?? cloud.lookup("networks", cloud.lookup("ports", tap.port_id).network_id).mtu,
    }),
    *check(tap, cloud) {
      if (tap.lossless && tap.snap < 100) yield fault(["snap"], "is too short", "Raise it.");
      if (cloud.where("taps", "port_id", tap.port_id).some(({ id }) => id !== tap.id))
        yield conflictFault(["port_id"], "has a tap", "Use that.", "PortTapped");
    },
    api: async () => ({ ...storage, extensions: { tap: "Taps" }, resources: [fromKind("taps", { quota: 2 })], hooks }),
  },
]);
const plugins = await loadPlugins();

describe("a declared kind", () => {
  let server: Awaited<ReturnType<typeof serverWithProjects>>;
  let ports: string[];
  const post = (tap: object, client = server.alice) => client.verdict("POST", "taps", { tap });

  beforeEach(async () => {
    server = await serverWithProjects(plugins);
    const { network_id } = await server.alice.network("10.0.0.0/24", { mtu: 1400 });
    ports = await Array.fromAsync([1, 2, 3], async () => (await server.alice.create("ports", { network_id })).id);
  });

  test("has its schema's fields, completed from the database", async () => {
    const { id } = await server.alice.create("taps", { name: "t", port_id: ports[0] });
    const defaults = { snap: 1400, lossless: false, network_id: null, project_id: "alice", tags: [] };
    expect(await server.alice.list("taps?lossless=false")).toMatchObject([{ id, name: "t", ...defaults }]);
    expect(await server.alice.update("taps", id, { lossless: true })).toMatchObject({ revision_number: 2 });
    expect(await post({ port_id: "web1" })).toBe("400 HTTPBadRequest");
    expect(await post({ port_id: ports[1], status: "ACTIVE" })).toBe("400 HTTPBadRequest");
    expect(await post({ port_id: ports[1], lossless: "perhaps" })).toBe("400 InvalidInput");
    expect(await server.bob.verdict("GET", `taps/${id}`)).toBe("404 TapNotFound");
  });

  test("is held to its rules when it is made and changed, also within one bulk request", async () => {
    const twice = { taps: [{ port_id: ports[0] }, { port_id: ports[0] }] };
    expect(await server.alice.verdict("POST", "taps", twice)).toBe("409 PortTapped");
    const { id } = await server.alice.create("taps", { port_id: ports[0], snap: 64 });
    expect(await server.alice.verdict("PUT", `taps/${id}`, { tap: { lossless: true } })).toBe("400 InvalidInput");
  });

  test("may keep a fault that it was stored with", async () => {
    const { id } = await server.alice.create("taps", { port_id: ports[0], snap: 64 });
    await server.service.write(SYSTEM, async ({ db }) =>
      db.update("taps", await db.get("taps", id), { lossless: true }),
    );
    expect(await server.alice.verdict("PUT", `taps/${id}`, { tap: { name: "old" } })).toBe("200");
  });

  test("refers only to what its caller sees", async () => {
    expect(await post({ port_id: ports[0] }, server.bob)).toBe("404 PortNotFound");
    const { id } = await server.alice.create("taps", { port_id: ports[0] });
    const { id: router_id } = await server.bob.create("routers", {});
    expect(await server.alice.verdict("PUT", `taps/${id}`, { tap: { router_id } })).toBe("404 RouterNotFound");
  });

  test("refuses, clears and cascades as its references say", async () => {
    const { alice } = server;
    const [network, router] = [await alice.create("networks", {}), await alice.create("routers", {})];
    const { id } = await alice.create("taps", { port_id: ports[0], network_id: network.id, router_id: router.id });
    expect(await alice.verdict("DELETE", `networks/${network.id}`)).toBe("409 NetworkInUse");
    await alice.api("DELETE", `routers/${router.id}`);
    expect((await alice.show("taps", id)).router_id).toBeNull();
    await alice.api("DELETE", `ports/${ports[0]}`);
    expect(await alice.list("taps")).toEqual([]);
  });

  test("may refuse the deletion of a core resource", async () => {
    await server.alice.create("taps", { port_id: ports[0], lossless: true });
    expect(await server.alice.verdict("DELETE", `ports/${ports[0]}`)).toBe("409 PortTapped");
  });

  test("has a quota", async () => {
    expect(await Array.fromAsync(ports, (port_id) => post({ port_id }))).toEqual(["201", "201", "409 OverQuota"]);
    await server.admin.api("PUT", "quotas/alice", { quota: { tap: 3 } });
    expect(await post({ port_id: ports[2] })).toBe("201");
  });

  test("is exported and imported", async () => {
    const { id } = await server.alice.create("taps", { port_id: ports[0], lossless: true });
    const other = await serverWithProjects(plugins);
    await importInto(other.service, await server.service.read(SYSTEM, exportCloud));
    expect(await other.alice.show("taps", id)).toMatchObject({ port_id: ports[0], snap: 1400, lossless: true });
  });
});

test("a plugin's migrations run once each, all or none, and a newer or unknown layout is refused", async () => {
  const dir = mkdtempSync(join(tmpdir(), "nucleon-layouts-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const open = async (...installed: object[]) => (await Database.open({ sqlite: join(dir, "db") }, installed)).close();
  const second = () => ["alter table taps add column filter text"];
  await open(storage);
  await expect(open({ ...storage, migrations: [...migrations, second, () => ["nonsense"]] })).rejects.toThrow("syntax");
  await open(storage);
  for (const _ of [1, 2]) await open({ ...storage, migrations: [...migrations, second] });
  await expect(open(storage)).rejects.toThrow("tap layout 2, and this nucleon reads up to 1");
  await expect(open()).rejects.toMatchObject({ code: "state-unusable" });
}, 60_000);

test("a column has one type in all plugins", async () => {
  const clash = { name: "tap", columns: { boolean: ["routes"] } };
  await expect(Database.open({ sqlite: ":memory:" }, [clash])).rejects.toThrow("routes has two types");
});
