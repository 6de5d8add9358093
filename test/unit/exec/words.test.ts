import * as fc from "fast-check";
import { joinWords, splitWords } from "nucleon/internal";
import { expect, test } from "vitest";
import { SEEDED } from "../support/mangle.ts";

test("quotes group words, and nothing is expanded", () => {
  expect(splitWords(`sudo  -n "a b" 'c "d"' e\\ f $HOME *`)).toEqual([
    "sudo",
    "-n",
    "a b",
    'c "d"',
    "e f",
    "$HOME",
    "*",
  ]);
  expect(splitWords('an "open quote')).toBeUndefined();
});

test("any words come back from being joined", () => {
  fc.assert(
    fc.property(fc.array(fc.string()), (words) => void expect(splitWords(joinWords(words))).toEqual(words)),
    SEEDED,
  );
});
