import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Source, sweep } from "../../../src/incremental/cell.ts";
import { derived, PlainMemo, TrackingMemo } from "../../../src/incremental/derived.ts";
import { compareByIdentity, differenceOf, equal } from "../../../src/incremental/equal.ts";
import { branch, Outline } from "../../../src/incremental/outline.ts";
import { RowList } from "../../../src/incremental/row-set.ts";
import { trackedMap, trackedRecord } from "../../../src/incremental/tracked.ts";
import { SEEDED, seeded } from "../support/mangle.ts";

const ROWS = Array.from({ length: 600 }, (_, id) => ({ id, team: id % 7, tags: [id % 2, id % 3] }));
const byTeam = ({ team }) => team;
const byTags = ({ tags }) => tags;

/** Lists of those rows in any order, some short and some long enough to be grouped anew. */
const lists = fc.array(fc.oneof(fc.shuffledSubarray(ROWS.slice(0, 12)), fc.shuffledSubarray(ROWS)), { maxLength: 6 });

test("a difference names what came, went or moved, and the rest keeps its order", () => {
  const list = fc.shuffledSubarray(ROWS.slice(0, 10));
  const holds = (before, after) => {
    const { removed, added } = differenceOf(before, after);
    expect(before.filter((row) => !removed.includes(row))).toEqual(after.filter((row) => !added.includes(row)));
  };
  fc.assert(fc.property(list, list, holds), SEEDED);
  expect(differenceOf([1, 2, 3, 4], [1, 5, 3, 4, 6])).toEqual({ removed: [2], added: [5, 6] });
});

test("order counts in equal results, and a row is only itself", () => {
  expect(equal({ a: [new Set([1, 2]), new Map([[1, {}]])] }, { a: [new Set([1, 2]), new Map([[1, {}]])] })).toBe(true);
  expect([equal(new Set([1, 2]), new Set([2, 1])), equal({ a: 1 }, { b: 1 }), equal([], {})]).toEqual([
    false,
    false,
    false,
  ]);
  const row = { id: 1 };
  compareByIdentity(row);
  expect([equal([row], [row]), equal([row], [{ id: 1 }]), equal([{ id: 1 }], [row])]).toEqual([true, false, false]);
});

test("a row list's groups are those of its array, and one that is unchanged stays the same array", () => {
  const holds = (versions) => {
    const rows = new RowList();
    for (const list of versions) {
      const before = rows.where(byTeam, 3);
      rows.follow(list);
      const team = list.filter((row) => row.team === 3);
      expect(rows.where(byTeam, 3)).toEqual(team);
      expect(rows.where(byTeam, 3) === before).toBe(equal(before, team));
      expect(rows.where(byTags, 1)).toEqual(list.filter(({ tags }) => tags.includes(1)));
    }
  };
  fc.assert(fc.property(lists, holds), seeded(40));
});

/** A roster by teams, in which each line says how large the team is. `runs` tells which functions ran. */
function roster() {
  const runs: string[] = [];
  const sizeOf = derived(({ rows }, team) => runs.push(`size ${team}`) && rows.where(byTeam, team).length);
  const line = branch(
    (context, row, rank) => runs.push(`row ${row.id}`) && [{ id: row.id, rank, of: sizeOf(context, row.team) }],
  );
  const team = branch(function* (context, number) {
    yield { team: number };
    for (const [rank, row] of context.rows.where(byTeam, number).entries()) yield* line(context, row, rank);
  });
  const all = branch((context) => context.view.teams.flatMap((number) => [...team(context, number)]));

  const [rows, record] = [new RowList(), trackedRecord()];
  const context = { rows, view: record.view, memo: new TrackingMemo(() => context) };
  const outline = new Outline(() => context, [all]);
  const update = (list, teams) => {
    rows.follow(list);
    record.follow({ teams });
    runs.length = 0;
    const difference = outline.update(0);
    sweep();
    return difference;
  };
  const whole = (list, teams) => {
    const plain = { rows: new RowList(list), view: { teams } };
    return [...all(Object.assign(plain, { memo: new PlainMemo(plain) }))];
  };
  return { outline, update, whole, runs };
}

test("an outline is always what running its whole tree gives, and its differences add up to it", () => {
  const steps = fc.array(fc.tuple(fc.shuffledSubarray(ROWS.slice(0, 20)), fc.array(fc.nat(6), { maxLength: 5 })));
  const holds = (versions) => {
    const { outline, update, whole } = roster();
    const known = new Set();
    for (const [list, teams] of versions) {
      const { removed, added } = update(list, teams);
      expect(removed.every((item) => known.delete(item))).toBe(true);
      for (const item of added) known.add(item);
      expect(outline.items()).toEqual(whole(list, teams));
      expect([...known].sort(outline.order)).toEqual(outline.items());
    }
  };
  fc.assert(fc.property(steps, holds), SEEDED);
});

test("only the readers of a change run, and only while what they read comes out different", () => {
  const { update, runs } = roster();
  const teams = [0, 1, 2];
  update(ROWS.slice(0, 10), teams);
  expect([update(ROWS.slice(0, 11), teams), runs]).toEqual([{ removed: [], added: [] }, []]);

  // Row 15 takes the place of row 8 in team 1, whose size stays.
  const { removed, added } = update(ROWS.slice(0, 11).with(8, ROWS[15]), teams);
  expect(runs.toSorted()).toEqual(["row 15", "size 1"]);
  expect([removed, added]).toEqual([[{ id: 8, rank: 1, of: 2 }], [{ id: 15, rank: 1, of: 2 }]]);
});

test("a cell depends on the keys of a map that it looks up, and a source is released with its last reader", () => {
  const map = trackedMap();
  const seen: unknown[] = [];
  const source = new Source(() => seen.push("released"));
  const reader = branch(() => {
    if (map.view.has("a")) source.read();
    seen.push(map.view.get("a"));
    return [];
  });
  const outline = new Outline(() => undefined, [reader]);
  for (const entries of [{ a: 1 }, { a: 1, b: 2 }, { a: 3 }, {}]) {
    map.follow(new Map(Object.entries(entries)));
    outline.update(0);
    sweep();
  }
  expect(seen).toEqual([1, 3, undefined, "released"]);
});
