import * as fc from "fast-check";

const DEBRIS = [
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
];

/** The sample with a few stretches cut out, doubled, or replaced by what parsers stumble on. */
export const mangled = (sample: string) =>
  fc
    .array(fc.tuple(fc.nat(sample.length), fc.nat(12), fc.option(fc.constantFrom(...DEBRIS))), {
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

export const SEEDED = { seed: Number(process.env.NUCLEON_SEED ?? 1), numRuns: process.env.NUCLEON_LONG ? 20_000 : 300 };
