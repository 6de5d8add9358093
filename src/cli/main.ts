import { existsSync } from "node:fs";
import { Config, Errors, run, settings } from "@oclif/core";
import { messageOf, NucleonError } from "../errors.ts";
import { didYouMean, quote } from "../util/text.ts";
import { describeError, errorAsJson, printJson, printToStderr } from "./output.ts";
import { LoadedPlugin, type PluginSource } from "./plugins.ts";

export async function loadConfig(pjson: PluginSource["pjson"], sources: readonly PluginSource[]): Promise<Config> {
  settings.enableAutoTranspile = false;
  const root = new LoadedPlugin({ pjson, module: {} }, true);
  const plugins = [root, ...sources.map((source) => new LoadedPlugin(source))];
  await Promise.all(plugins.map((plugin) => plugin.load()));
  return Config.load({ root: root.root, plugins: new Map(plugins.map((plugin) => [plugin.name, plugin])) });
}

const PLUGINS_DIR = "/etc/nucleon/plugins";

/** The built-in plugins that a command with this first word needs, or without one all of them. */
type BuiltIn = (word?: string) => Promise<PluginSource[]>;

async function pluginsFor(
  word: string | undefined,
  pjson: PluginSource["pjson"],
  builtIn: BuiltIn,
): Promise<PluginSource[]> {
  const folders = process.env.NUCLEON_PLUGINS?.split(":").filter(Boolean) ?? [PLUGINS_DIR].filter(existsSync);
  if (folders.length === 0) return builtIn(word);
  const [all, { loadOutsidePlugins }] = await Promise.all([builtIn(), import("./outside-plugins.ts")]);
  return [...all, ...(await loadOutsidePlugins(folders, pjson, all))];
}

function unknownCommand(config: Config, argv: readonly string[]): NucleonError {
  const firstFlag = argv.findIndex((word) => word.startsWith("-"));
  const words = firstFlag < 0 ? argv : argv.slice(0, firstFlag);
  if (words.length === 0)
    return new NucleonError("usage", "the command must come before its flags", "`nucleon --help` lists the commands.");
  const known = [...config.commandIDs, ...config.topics.map(({ name }) => name)]
    .filter((id) => !config.findCommand(id)?.hidden)
    .map((id) => id.replaceAll(":", " "));
  const hint = [3, 2, 1]
    .map((count) => words.slice(0, count).join(" "))
    .filter((typed) => !known.includes(typed))
    .map((typed) => didYouMean(typed, known))
    .find(Boolean);
  return new NucleonError(
    "usage",
    `there is no command ${quote(words.join(" "))}`,
    hint ?? "`nucleon --help` lists the commands.",
  );
}

/** Anything that is neither ours nor oclif's is a fault in nucleon. */
function explain(error: unknown, config: Config | undefined, argv: readonly string[]): NucleonError {
  if (error instanceof NucleonError) return error;
  if (error instanceof Errors.CLIError) {
    if (config && /^command .* not found/i.test(error.message)) return unknownCommand(config, argv);
    const message = Bun.stripANSI(error.message)
      .replace(/\nSee more help with --help$/, "")
      .replace(/^The following errors? occurred:\s*/, "");
    const { flags = [], parse } = error as { flags?: string[]; parse?: { input?: { flags?: object } } };
    const known = Object.keys(parse?.input?.flags ?? {}).map((name) => `--${name}`);
    const typed = typeof flags[0] === "string" ? flags[0].split("=")[0] : undefined;
    const [, value, choices = ""] = /^Expected (?:--[\w-]+=)?(.*) to be one of: (.*)/.exec(message) ?? [];
    const hint = value ? didYouMean(value, choices.split(", ")) : typed && didYouMean(typed, known);
    return new NucleonError("usage", message, hint ?? "Add --help to see the command's arguments and flags.");
  }
  if (process.env.NUCLEON_DEBUG) console.error(error);
  return new NucleonError("internal", messageOf(error), "This is unexpected. Set NUCLEON_DEBUG=1 for a stack trace.");
}

/** A command with `static wrapsCommand` takes one argument and then another program's words, whose `--help` is not ours. */
function withWrappedCommandSetOff(config: Config, argv: readonly string[]): readonly string[] {
  const command = config.commands.find(
    ({ id, wrapsCommand }) => wrapsCommand && id.split(":").every((word, at) => argv[at] === word),
  );
  if (!command) return argv;
  const takesValue = (word = ""): boolean => word.startsWith("--") && command.flags[word.slice(2)]?.type === "option";
  const start = command.id.split(":").length;
  const end = argv.findIndex((word, at) => at >= start && !word.startsWith("-") && !takesValue(argv[at - 1])) + 1;
  return end === 0 || argv.slice(0, end + 1).includes("--") ? argv : argv.toSpliced(end, 0, "--");
}

/** Runs one command line, and sets the exit status. */
export async function main(typed: readonly string[], pjson: PluginSource["pjson"], builtIn: BuiltIn): Promise<void> {
  // A reader that goes away, such as `head` or a lost terminal, must not end a change halfway.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  let config: Config | undefined;
  let argv = typed;
  try {
    config = await loadConfig(pjson, await pluginsFor(typed[0], pjson, builtIn));
    argv = typed[0] === "help" ? [...typed.slice(1), "--help"] : withWrappedCommandSetOff(config, typed);
    await run([...argv], config);
  } catch (thrown) {
    const error = explain(thrown, config, argv);
    const own = argv.includes("--") ? argv.slice(0, argv.indexOf("--")) : argv;
    if (own.includes("--json")) printJson(errorAsJson(error));
    else printToStderr(describeError(error));
    process.exitCode = error.exitStatus;
  }
}
