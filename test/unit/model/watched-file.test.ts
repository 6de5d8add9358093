// What a daemon keeps from one read of its file to the next must never show.
import * as fc from "fast-check";
import { DraftCache, describeProblem, emptyModel, type Model, Problems, parseCloudFiles } from "nucleon/internal";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ModelJson } from "../../../src/model/json-pieces.ts";
import { example } from "../engine/clouds.ts";
import { engine } from "../support/cloud.ts";
import { deepFreeze } from "../support/freezing-store.ts";
import { seeded } from "../support/mangle.ts";

const config = { flags: [{ key: "host", value: "n1", where: () => "--host" }] };
const copyOf = <T>(value: T): T => JSON.parse(JSON.stringify(value));

function startingCloud() {
  const cloud = example();
  cloud.security_groups = [
    ...(cloud.security_groups ?? []),
    { name: "a", security_group_rules: [{ direction: "egress" }] },
    { name: "b", id: "b-1" },
  ];
  cloud.security_group_rules = [
    { security_group_id: "a", direction: "ingress", protocol: "icmp", remote_group_id: "b" },
    { security_group_id: "b", direction: "ingress", protocol: "tcp", port_range_min: 22, port_range_max: 22 },
  ];
  cloud.qos_policies = [{ name: "gold", is_default: true }];
  cloud.ports.push({ name: "spare", network_id: "web", security_groups: ["a", "b"], "binding:host_id": "n1" });
  return cloud;
}

const FIELDS = [
  ...["default", "a", "web", ""].map((name) => ({ name })),
  { id: "other-id" },
  { description: "new" },
  { later_field: null },
  { ip_version: 6 },
  { gateway_ip: "224.0.0.1" },
  { mtu: 1300 },
  { port_security_enabled: false },
  { ethertype: "IPv6" },
  { project_id: "p" },
];

const EDITS = [
  (list, at) => list.splice(at, 1),
  (list, at) => list.push(copyOf(list[at])),
  (list, at, n) => list.push({ ...copyOf(list[at]), name: `copy${n}`, fixed_ips: undefined, mac_address: undefined }),
  (list, at) => list.unshift(...list.splice(at, 1)),
  (list, at, n) => Object.assign(list[at], FIELDS[n % FIELDS.length]),
  (list, at, n) => delete list[at][Object.keys(list[at]).at(n % 5)],
  (list, at, n) => Object.assign(list[at], { description: `edit ${n}` }),
];

function read(text: string, stored: Model, yes: boolean, cache?: DraftCache) {
  const problems = new Problems();
  try {
    const file = parseCloudFiles([{ name: "f", text }], problems, [], cache);
    for (const { draft } of Object.values(file.drafts).flat()) deepFreeze(draft);
    const { model, locate } = engine.propose(deepFreeze(stored), { config, file, yes }, problems);
    const places = model.cloud.ports.slice(0, 1).map((port) => locate("ports", port)(["name"]));
    return { model, places, errors: problems.errors.map(describeProblem), warnings: problems.warnings };
  } catch (error) {
    return { errors: [String(error)] };
  }
}

test("after any edits, a watched file gives what a fresh read gives, made of the stored objects where it can be", () => {
  const edit = fc.tuple(fc.nat(), fc.nat(), fc.constantFrom(...EDITS), fc.nat(1000), fc.boolean());
  const writer = fc.constantFrom(JSON.stringify, (cloud) => stringify(cloud, { aliasDuplicateObjects: false }));
  let accepted = 0;
  fc.assert(
    fc.property(fc.array(edit, { minLength: 4, maxLength: 8 }), writer, (edits, write) => {
      const cache = new DraftCache();
      let good = startingCloud();
      let stored = read(write(good), emptyModel(), false, cache).model;
      for (const [which, at, change, n, yes] of edits) {
        const cloud = copyOf(good);
        const lists = Object.values(cloud).filter((list) => Array.isArray(list) && list.length > 0) as object[][];
        const list = lists[which % lists.length];
        change(list, at % list.length, n);
        const watched = read(write(cloud), stored, yes, cache);
        expect(watched).toEqual(read(write(cloud), copyOf(stored), yes));
        if (watched.errors.length > 0) continue;
        for (const [name, resources] of Object.entries<{ id: string }[]>(watched.model.cloud)) {
          const pairs = resources.map((one) => [one, stored.cloud[name].find(({ id }) => id === one.id)]);
          for (const [now, old] of [[resources, stored.cloud[name]], ...pairs])
            expect(now === old).toBe(Bun.deepEquals(now, old));
        }
        [good, stored] = [cloud, watched.model];
        accepted++;
      }
    }),
    seeded(25),
  );
  expect(accepted).toBeGreaterThan(25);
});

test("an edit that changes nothing proposes the stored model itself, and still knows the file's lines", () => {
  const text = stringify(startingCloud());
  const stored = copyOf(read(text, emptyModel(), false).model);
  const again = read(text, stored, false);
  expect(again.model).toBe(stored);
  expect(again.places[0]).toMatch(/^f:\d+:\d+ ports\[0\].name$/);
  expect(engine.propose(stored, { config }, new Problems()).model).toBe(stored);
});

test("a server's cloud keeps the stored resources that it repeats", () => {
  const take = (stored: Model, cloud) =>
    engine.propose(stored, { config, edit: (edit) => edit.takeFromServer(cloud, ["l2"], "nucleon") }, new Problems())
      .model;
  const stored = take(emptyModel(), read(stringify(startingCloud()), emptyModel(), false).model.cloud);
  expect(take(stored, copyOf(stored.cloud))).toBe(stored);
  const cloud = copyOf(stored.cloud);
  cloud.ports.shift();
  cloud.ports[1].name = "renamed";
  const next = take(stored, cloud).cloud;
  expect(next.networks).toBe(stored.cloud.networks);
  expect(next.ports.filter((port) => !stored.cloud.ports.includes(port))).toEqual([cloud.ports[1]]);
});

test("the pieces of a changing model are its JSON, and few of them are made anew", () => {
  const splice = fc.tuple(fc.nat(600), fc.nat(40), fc.nat(40));
  fc.assert(
    fc.property(fc.array(splice, { maxLength: 30 }), (splices) => {
      const json = new ModelJson();
      let count = 0;
      const made = (length: number) => Array.from({ length }, () => ({ id: count++, name: "é", none: undefined }));
      let ports = made(500);
      let last = json.of({ cloud: { ports } });
      for (const [at, removed, added] of splices) {
        ports = ports.toSpliced(at, removed, ...made(added));
        const model = {
          on: true,
          none: undefined,
          cloud: { ports, empty: [], twice: [1, 1] },
          slots: { a: { b: [at] } },
        };
        const pieces = json.of(model);
        expect(pieces.join("")).toBe(JSON.stringify(model));
        expect(pieces.filter((piece) => Buffer.isBuffer(piece) && !last.includes(piece)).length).toBeLessThan(10);
        last = pieces;
      }
    }),
    seeded(30),
  );
});
