import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Ledger, LedgerJson } from "../../../src/model/ledger.ts";
import { seeded } from "../support/mangle.ts";

const ACTS = [
  (records, key, n) => (records[key] = { list: [n] }),
  (records, key, n) => records[key]?.list.push(n),
  (records, key) => delete records[key],
  (records, key) => key in records,
  (records) => Object.keys(records).sort(),
  (records, _, n) => Object.values<{ list: number[] }>(records).map(({ list }) => list.unshift(n) > 0),
];

test("a ledger behaves as plain records do, across saves and runs", () => {
  const step = fc.tuple(
    fc.constantFrom(...ACTS),
    fc.constantFrom("x", "y"),
    fc.constantFrom("a", "b", 'c"'),
    fc.nat(3),
  );
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const plain = { x: {}, y: {} };
      const json = new LedgerJson();
      let ledger = new Ledger();
      for (const [act, name, key, n] of steps) {
        expect(act(ledger.section(name), key, n)).toEqual(act(plain[name], key, n));
        if (n < 2) continue;
        const saved = ledger.snapshot();
        const used = Object.entries(plain).filter(([, records]) => Object.keys(records).length > 0);
        expect(JSON.parse(json.of(saved).join(""))).toEqual(Object.fromEntries(used));
        expect(ledger.snapshot()).toBe(saved);
        if (n === 3) ledger = new Ledger(saved);
      }
    }),
    seeded(100),
  );
});
