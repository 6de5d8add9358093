import type { Command, Config } from "@oclif/core";
import { featuresOf, optionsOf } from "nucleon/internal";

export interface Candidate {
  word: string;
  summary?: string;
}

function nextWords(config: Config, words: readonly string[]): Candidate[] {
  const prefix = words.map((word) => `${word}:`).join("");
  const entries = [
    ...config.topics.filter(({ hidden }) => !hidden).map(({ name, description }) => [name, description] as const),
    ...config.commands.map(({ id, summary }) => [id, summary] as const),
  ];
  return [...new Map(entries)]
    .filter(([id]) => id.startsWith(prefix) && !id.includes(":", prefix.length) && !config.findCommand(id)?.hidden)
    .map(([id, summary]) => ({ word: id.slice(prefix.length), summary }));
}

function valuesOf(config: Config, flag: Command.Flag.Cached): Candidate[] {
  if (flag.name !== "set" && flag.name !== "unset")
    return (flag.type === "option" ? (flag.options ?? []) : []).map((word) => ({ word }));
  const options = optionsOf(featuresOf(config));
  return options.map(({ key, description }) => ({ word: key, summary: description }));
}

function withinCommand(
  config: Config,
  command: Command.Loadable,
  given: readonly string[],
  typed: string,
): Candidate[] {
  if (given.includes("--")) return [];
  const flagAt = (index: number): Command.Flag.Cached | undefined =>
    given[index]?.startsWith("--") ? command.flags[given[index].slice(2)] : undefined;
  const positionals = given.filter((word, at) => !word.startsWith("-") && flagAt(at - 1)?.type !== "option");
  if (command.wrapsCommand && positionals.length > 0) return [];
  const pending = flagAt(given.length - 1);
  if (pending?.type === "option") return valuesOf(config, pending);
  if (!typed.startsWith("-"))
    return (Object.values(command.args)[positionals.length]?.options ?? []).map((word) => ({ word }));
  const flags = Object.values(command.flags).filter(
    (flag) => !flag.hidden && ((flag.type === "option" && flag.multiple) || !given.includes(`--${flag.name}`)),
  );
  return [
    ...flags.flatMap((flag) => [
      { word: `--${flag.name}`, summary: flag.summary },
      ...(flag.type === "boolean" && flag.allowNo ? [{ word: `--no-${flag.name}` }] : []),
    ]),
    { word: "--help", summary: "Show this command's help." },
  ];
}

/** What may stand in place of the last of these words. */
export function candidatesFor(config: Config, line: readonly string[]): Candidate[] {
  const [words, typed = ""] = [line.slice(0, -1), line.at(-1)];
  const length = words.findLastIndex((_, at) => config.findCommand(words.slice(0, at + 1).join(":"))) + 1;
  const command = config.findCommand(words.slice(0, length).join(":"));
  return [...nextWords(config, words), ...(command ? withinCommand(config, command, words.slice(length), typed) : [])]
    .filter(({ word }) => word.startsWith(typed))
    .sort((a, b) => (a.word < b.word ? -1 : 1));
}
