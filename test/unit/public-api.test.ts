import { readFileSync } from "node:fs";
import * as nucleon from "nucleon";
import { expect, test } from "vitest";

const promised = readFileSync("docs/plugins.md", "utf8")
  .split("| For | Values | Types |")[1]
  .split("\n\n")[0]
  .split("\n")
  .slice(2);
const column = (index: number) =>
  promised.flatMap((row) => [...row.split("|")[index].matchAll(/`(\w+)`/g)].map(([, name]) => name)).sort();

const source = readFileSync("src/index.ts", "utf8");
const types = [...source.matchAll(/export type \{([^}]*)\}|\btype (\w+)/g)]
  .flatMap(([, list, one]) => one ?? list.match(/\w+/g))
  .sort();
const values = Object.keys(nucleon).sort();

test('"nucleon" exports what the manual promises, and no more', () => {
  expect(values).toEqual(column(2));
  expect(types).toEqual(column(3));
});

// A name may be added here, and never removed.
test("the promised names stay", async () => {
  const names = [
    ...values,
    ...Object.keys(nucleon.field).map((name) => `field.${name}`),
    ...types.map((name) => `type ${name}`),
  ];
  await expect(`${names.sort().join("\n")}\n`).toMatchFileSnapshot("../fixtures/public-api.txt");
});
