// No option of Neutron's agents is ignored in silence: each is read, is harmless, or is named as unsupported.
import { join } from "node:path";
import { execa } from "execa";
import { featuresOf, optionsOf } from "nucleon/internal";
import { expect, test } from "vitest";
import { builtInPlugins } from "../../../bin/plugins.ts";
import pjson from "../../../package.json" with { type: "json" };
import { loadConfig } from "../../../src/cli/main.ts";
import { isKnownForeign, UNSUPPORTED_SECTIONS, unsupportedFeature } from "../../../src/config/foreign-options.ts";

const here = (name: string) => join(import.meta.dirname, name);

test.each([
  [21, "env"],
  [26, here("enter")],
])("every option of the agents of Neutron %d has its place", async (_release, enter) => {
  const { stdout } = await execa(enter, ["/usr/bin/python3", "-B", here("agent-options.py")]);
  const theirs = Object.entries(JSON.parse(stdout)).map(([key, fallback]) => ({ key, fallback, at: key.split(".") }));
  expect(theirs.length).toBeGreaterThan(200);
  const ours = optionsOf(featuresOf(await loadConfig(pjson, await builtInPlugins())));
  const read = ours.flatMap(({ key, aliases = [] }) => [key, ...aliases]);
  const foreign = theirs.filter(({ key, at }) => !read.includes(key) && !(at[0] in UNSUPPORTED_SECTIONS));
  expect(foreign.filter(({ at }) => !isKnownForeign(at[0], at[1])).map(({ key }) => key)).toEqual([]);
  expect(theirs.filter(({ key, at }) => read.includes(key) && isKnownForeign(at[0], at[1]))).toEqual([]);
  // Neutron's default metering driver counts nothing.
  const warned = foreign.filter(({ at, fallback }) => unsupportedFeature(at[0], at[1], String(fallback ?? "")));
  expect(warned.map(({ key }) => key)).toEqual(["DEFAULT.driver"]);
});
