import { lstatSync, readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import { DRIVER_OF } from "../engine/drivers.ts";
import type { Feature } from "../engine/feature.ts";
import { errnoOf, messageOf, NucleonError } from "../errors.ts";
import { CORE_KINDS } from "../model/core-kinds.ts";
import type { ResourceKind } from "../model/kind.ts";
import { isCollection, registerKinds } from "../model/registry.ts";
import { readInput } from "../util/files.ts";
import { didYouMean, quote } from "../util/text.ts";
import type { PluginModule, PluginSource } from "./plugins.ts";

const manifestSchema = z.object({
  name: z.string().min(1),
  version: z.string().default("0.0.0"),
  main: z.string().default("./index"),
  engines: z.object({ nucleon: z.string().optional() }).optional(),
  oclif: z.object({ topics: z.record(z.string(), z.object({ description: z.string() })).optional() }).optional(),
});

const SOMEONE_ELSE_WRITES = 0o022;
const STICKY = 0o1000;

const refusal = (path: string, message: string, hint: string): NucleonError =>
  new NucleonError("bad-plugin", `${path}: ${message}`, hint);

/** In a sticky folder such as /tmp, others can add entries but not replace ours. That will do above a plugin. */
function requireSafe(path: string, { uid, mode }: Stats, isAbove: boolean): void {
  const why = "A plugin runs with nucleon's privileges.";
  if (uid !== 0 && uid !== process.geteuid?.())
    throw refusal(path, `belongs to user ${uid}, so no plugin is loaded from there`, `${why} Give it to root.`);
  if (mode & SOMEONE_ELSE_WRITES && !(isAbove && mode & STICKY))
    throw refusal(path, "others can write to it, so no plugin is loaded from there", `${why} Use chmod go-w.`);
}

function requireSafeWayTo(path: string): void {
  for (let above = dirname(path), below = path; above !== below; below = above, above = dirname(above)) {
    requireSafe(above, statSync(above), true);
    // Imports are looked for there.
    const modules = statSync(join(above, "node_modules"), { throwIfNoEntry: false });
    if (modules) requireSafe(join(above, "node_modules"), modules, false);
  }
}

/** Nobody but root and this user may be able to change the tree, nor where its links lead. */
function requireSafeTree(path: string, seen: Set<string>): void {
  if (seen.has(path)) return;
  seen.add(path);
  const stats = lstatSync(path);
  if (stats.isSymbolicLink()) {
    const target = realpathSync(path);
    requireSafeWayTo(target);
    requireSafeTree(target, seen);
    return;
  }
  requireSafe(path, stats, false);
  if (stats.isDirectory()) for (const name of readdirSync(path)) requireSafeTree(join(path, name), seen);
}

function pluginsIn(typed: string): string[] {
  try {
    const folder = realpathSync(typed);
    for (const path of [resolve(typed), folder]) requireSafeWayTo(path);
    requireSafeTree(folder, new Set());
    const names = readdirSync(folder).sort();
    if (names.includes("package.json")) return [folder];
    return names
      .filter((name) => !name.startsWith(".") && name !== "node_modules")
      .map((name) => join(folder, name))
      .filter((path) => statSync(path).isDirectory());
  } catch (error) {
    if (error instanceof NucleonError) throw error;
    const message =
      errnoOf(error) === "ENOENT" ? `${(error as { path?: string }).path} does not exist` : messageOf(error);
    throw refusal(
      typed,
      message,
      "Plugins are read from /etc/nucleon/plugins, or from the folders in NUCLEON_PLUGINS.",
    );
  }
}

/** The binary has no node_modules, so it lends a plugin its own modules. */
async function lendModules(builtIn: readonly PluginSource[]): Promise<void> {
  const modules = [
    ["nucleon", await import("../index.ts")],
    ["nucleon/internal", await import("../internal.ts")],
    ["@oclif/core", await import("@oclif/core")],
    ...builtIn.map(({ pjson, module }) => [pjson.name.replace(/^@/, ""), module] as const),
  ] as const;
  Bun.plugin({
    name: "nucleon",
    setup(build) {
      for (const [name, exports] of modules) build.module(name, () => ({ exports: { ...exports }, loader: "object" }));
    },
  });
}

const keyName = (key: string): string => `the cloud file's key ${key}`;

const namesOf = ({ pjson, module: { commands = {}, features = [], kinds = [] } }: PluginSource): string[] => [
  `the name ${pjson.name}`,
  ...Object.keys(commands).map((id) => `the command ${id.replaceAll(":", " ")}`),
  ...features.map(({ name }) => `the feature ${name}`),
  ...features.flatMap(({ options = [] }) => options.map(({ key }) => `the option ${key}`)),
  ...kinds.flatMap(({ collection, singular, bodyKeys = [] }) => [collection, singular, ...bodyKeys]).map(keyName),
];

const isKind = (kind: ResourceKind | undefined): boolean =>
  typeof kind?.schema === "function" &&
  [kind.collection, kind.singular].every((key) => /^[a-z][a-z\d_]*$/.test(key ?? "")) &&
  kind.collection !== kind.singular;

/** A kind may refer to, and extend, its own plugin's collections and those that are loaded before it. */
function requireKnownCollections(kinds: readonly ResourceKind[]): void {
  const named = kinds.flatMap(({ extensions = {}, ...kind }) => [
    ...Object.keys(extensions),
    ...[kind, ...Object.values(extensions)].flatMap(({ references = {} }) =>
      Object.values(references).map(({ to }) => to),
    ),
  ]);
  const unknown = named.find((name) => !isCollection(name) && !kinds.some(({ collection }) => collection === name));
  if (unknown) throw new Error(`a kind refers to the unknown collection ${quote(unknown)}`);
}

/** Resources are resolved, imported and deleted in the order of their references, which a circle does not have. */
function refuseCircles(kinds: readonly ResourceKind[], from = kinds, path: readonly string[] = []): void {
  for (const { collection, references = {} } of from) {
    if (path.includes(collection)) throw new Error(`references lead in a circle: ${[...path, collection].join(" > ")}`);
    const next = kinds.filter((kind) => Object.values(references).some(({ to }) => to === kind.collection));
    refuseCircles(kinds, next, [...path, collection]);
  }
}

function requireShape({ commands = {}, features = [], kinds = [] }: PluginModule): void {
  if (!Array.isArray(kinds) || !kinds.every(isKind))
    throw new Error(
      "`kinds` must be a list of kinds, each with a schema function, and a collection and a singular in lower case",
    );
  requireKnownCollections(kinds);
  refuseCircles(kinds.filter(({ collection }) => !isCollection(collection)));
  if (!Object.values(commands).every((command) => typeof command?.run === "function"))
    throw new Error("`commands` must map ids to command classes");
  if (!Array.isArray(features) || !features.every((one) => one?.name && typeof one.render === "function"))
    throw new Error("`features` must be a list of features, each with a name and a render function");
  if (Object.keys(commands).length + features.length + kinds.length === 0)
    throw new Error("it exports neither commands nor features nor kinds");
}

/** No compiler has seen a plugin, and an object that no driver knows would be dropped in silence. */
const withCheckedKinds = (feature: Feature, folder: string): Feature => ({
  ...feature,
  *render(node) {
    const kinds = Object.keys(DRIVER_OF);
    for (const object of feature.render(node)) {
      const kind = String(object?.kind);
      if (!kinds.includes(kind))
        throw refusal(
          folder,
          `the feature ${feature.name} describes an object of the unknown kind ${quote(kind)}`,
          didYouMean(kind, kinds) ?? `The kinds are: ${kinds.join(", ")}.`,
        );
      yield object;
    }
  },
});

function readManifest(folder: string): z.infer<typeof manifestSchema> {
  try {
    return manifestSchema.parse(JSON.parse(readInput(join(folder, "package.json"))));
  } catch (error) {
    if (error instanceof NucleonError) throw error;
    const cause = error instanceof z.ZodError ? z.prettifyError(error).replace(/\s+/g, " ") : messageOf(error);
    throw new Error(`package.json: ${cause}`);
  }
}

async function load(folder: string, version: string): Promise<PluginSource> {
  const { main, engines, ...pjson } = readManifest(folder);
  if (engines?.nucleon && !Bun.semver.satisfies(version, engines.nucleon))
    throw new Error(`it is for nucleon ${engines.nucleon}, and this is ${version}`);
  const entry = join(folder, main);
  if (!entry.startsWith(`${folder}/`)) throw new Error("its main file is outside its folder");
  const module: PluginModule = await import(entry);
  requireShape(module);
  const features = module.features?.map((feature) => withCheckedKinds(feature, folder));
  return { pjson, module: { commands: module.commands, features, kinds: module.kinds } };
}

/**
 * Loads the plugins of these folders. One that fails stops every command: going on without it would remove from the
 * host all that it had described.
 */
export async function loadOutsidePlugins(
  folders: readonly string[],
  root: PluginSource["pjson"],
  builtIn: readonly PluginSource[],
): Promise<PluginSource[]> {
  const found = [...new Set(folders.flatMap(pluginsIn))];
  if (found.length > 0) await lendModules(builtIn);
  const core = { pjson: root, module: { kinds: CORE_KINDS } };
  const taken = new Set([...[...builtIn, core].flatMap(namesOf), ...["config", "agents"].map(keyName)]);
  registerKinds(builtIn.flatMap(({ module }) => module.kinds ?? []));
  const sources: PluginSource[] = [];
  for (const folder of found) {
    const source = await load(folder, root.version).catch((error: unknown) => {
      throw refusal(folder, `the plugin cannot be loaded: ${messageOf(error)}`, "Mend it, or move it away.");
    });
    const clash = namesOf(source).find((name) => taken.has(name));
    if (clash) throw refusal(folder, `${clash} is already taken`, "A plugin can add, but not replace. Rename it.");
    for (const name of namesOf(source)) taken.add(name);
    registerKinds(source.module.kinds ?? []);
    sources.push(source);
  }
  return sources;
}
