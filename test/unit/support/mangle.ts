import * as fc from "fast-check";
import { LONG, SEED } from "../../e2e/support/seed.ts";

const JUNK = [
  "",
  "\n",
  " ",
  "\t",
  "=",
  ":",
  ",",
  '"',
  "'",
  "\\",
  "$",
  "${",
  "#",
  "[",
  "]",
  "{",
  "}",
  "*",
  "&",
  "-",
  "/",
  "0",
  "99999999999",
  "\0",
  "é",
  "__proto__",
  "\n*nat\n",
  "\nCOMMIT\n",
];

/** The sample with a few stretches cut out, doubled, or replaced by what parsers stumble on. */
export const mangled = (sample: string) =>
  fc
    .array(fc.tuple(fc.nat(sample.length), fc.nat(12), fc.option(fc.constantFrom(...JUNK))), {
      minLength: 1,
      maxLength: 4,
    })
    .map((edits) =>
      edits.reduce(
        (text, [at, length, debris]) =>
          text.slice(0, at) + (debris ?? text.slice(at, at + length).repeat(2)) + text.slice(at + length),
        sample,
      ),
    );

/** NUCLEON_SEED picks other cases, and NUCLEON_LONG runs many more. */
export const seeded = (runs: number) => ({ seed: SEED, numRuns: LONG ? runs * 60 : runs });

export const SEEDED = seeded(300);
