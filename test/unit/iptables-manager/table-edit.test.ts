import * as fc from "fast-check";
import { expect, test } from "vitest";
import { type DumpedRule, parseDump, tableLines } from "../../../src/iptables-manager/dump.ts";
import { TableEdit } from "../../../src/iptables-manager/table-edit.ts";
import { seeded } from "../support/mangle.ts";

/** Does to one chain what `iptables-restore --noflush --counters` would. */
function replay(before: DumpedRule[], lines: string[]): DumpedRule[] {
  const rules = [...before];
  for (const line of lines.slice(1, -1)) {
    const [, counters, command, position, text] = /^(?:(\[\S+\]) )?-(\w) chain(?: (\d+))?(?: (.*))?$/.exec(line) ?? [];
    if (command === "F") rules.length = 0;
    else if (command === "A") rules.push({ text, counters });
    else if (command === "I") rules.splice(Number(position) - 1, 0, { text, counters });
    else {
      const index = position ? Number(position) - 1 : rules.findIndex((rule) => rule.text === text);
      expect(rules[index], line).toBeDefined();
      rules.splice(index, 1);
    }
  }
  return rules;
}

const texts = (kinds: number, maxLength: number) =>
  fc.array(
    fc.nat(kinds).map((n) => `-j r${n}`),
    { maxLength, size: "max" },
  );
const pairs = fc.oneof(fc.tuple(texts(5, 10), texts(5, 10)), fc.tuple(texts(400, 500), texts(400, 500)));

function edited(old: string[], change: (edit: TableEdit) => void) {
  const before = old.map((text, index) => ({ text, counters: `[${index + 1}:1]` }));
  const edit = new TableEdit("filter", new Map([["chain", { rules: before }]]));
  change(edit);
  const after = replay(before, edit.lines);
  expect(edit.rulesOf("chain").map(({ text }) => text)).toEqual(after.map(({ text }) => text));
  return { after, lines: edit.lines };
}

const asRules = (list: string[]) => list.map((text) => ({ text }));
const countOf = (list: string[], text: string) => list.filter((one) => one === text).length;

test("replacing gives exactly the wanted rules, and every rule that stays keeps counters", () => {
  fc.assert(
    fc.property(pairs, ([old, wanted]) => {
      const { after } = edited(old, (edit) => edit.replace("chain", asRules(wanted)));
      expect(after.map(({ text }) => text)).toEqual(wanted);
      const counted = after.filter(({ counters }) => counters).map(({ text }) => text);
      for (const text of new Set(wanted))
        expect(countOf(counted, text)).toBe(Math.min(countOf(old, text), countOf(wanted, text)));
    }),
    seeded(200),
  );
});

test("including puts the rules in order, leaves the others in theirs, and then has nothing to do", () => {
  fc.assert(
    fc.property(texts(7, 10), texts(4, 6), (old, wanted) => {
      const include = (edit: TableEdit) => edit.include("chain", asRules(wanted));
      const after = edited(old, include).after.map(({ text }) => text);
      const isOthers = (text: string) => !wanted.includes(text);
      expect(after.filter(isOthers)).toEqual(old.filter(isOthers));
      expect(after.reduce((next, text) => next + Number(text === wanted[next]), 0)).toBe(wanted.length);
      expect(edited(after, include).lines).toEqual([]);
    }),
    seeded(2000),
  );
});

test("one changed rule among thousands costs two lines", () => {
  const old = Array.from({ length: 5000 }, (_, n) => `-j r${n}`);
  const { lines } = edited(old, (edit) => edit.replace("chain", asRules(old.with(2500, "-j new"))));
  expect(lines).toEqual(["*filter", "-D chain 2501", "-I chain 2501 -j new", "COMMIT"]);
});

test("a table that is read and written again is the same", () => {
  const lines = [
    "*filter",
    ":INPUT DROP [1:2]",
    ":x - [0:0]",
    '[3:4] -A INPUT -m comment --comment "a  b" -j x',
    "COMMIT",
  ];
  expect(tableLines("filter", parseDump(lines.join("\n")).get("filter"))).toEqual(lines);
});
