import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const FOLDERS = ["src/engine", "src/loop", "plugins/rpc/agents", "plugins/server"];
const ENTRIES = { nucleon: "src/index.ts", "nucleon/internal": "src/internal.ts" };

/** The files that each source file imports or exports from, types included. A dynamic `import()` is not followed. */
const imports = new Map(
  globSync("{src,plugins}/**/*.ts").map((file) => [
    file,
    [...readFileSync(file, "utf8").matchAll(/^(?:(?:import|export)\b[^;"]*from|import) "(.*)";$/gm)].flatMap(
      ([, path]) => ENTRIES[path] ?? (path.startsWith(".") ? join(dirname(file), path) : []),
    ),
  ]),
);

/** The shortest chain of imports that leads from a file back to it. */
function circleThrough(start: string, graph = imports): string | undefined {
  const chains = new Map([[start, start]]);
  for (const [file, chain] of chains)
    for (const next of graph.get(file) ?? []) {
      if (next === start) return `${chain} > ${start}`;
      if (!chains.has(next)) chains.set(next, `${chain} > ${next}`);
    }
  return undefined;
}

test("a circle is found, also one that only types close", () => {
  const [facts, view] = ["src/engine/facts.ts", "src/engine/host-view.ts"];
  expect(circleThrough(facts, new Map([...imports, [facts, [view]]]))).toBe(`${facts} > ${view} > ${facts}`);
});

test.each(FOLDERS)("no file of %s is part of an import circle", (folder) => {
  const files = [...imports.keys()].filter((file) => file.startsWith(`${folder}/`));
  expect(files).not.toEqual([]);
  expect(files.flatMap((file) => circleThrough(file) ?? [])).toEqual([]);
});
