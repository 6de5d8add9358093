import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Config } from "@oclif/core";
import {
  type Change,
  errnoOf,
  invalidInput,
  messageOf,
  NucleonError,
  readIfPresent,
  writeAtomically,
} from "nucleon/internal";
import { BINARY_MODULE } from "../modules.ts";
import { collectionFiles, isGenerated, yamlFile } from "./files.ts";
import { binaryModulePage } from "./pages.ts";

interface Target {
  path: string;
  library?: string;
  check: boolean;
}

type Step = Change & { run(): void };

const inTheWay = (path: string): NucleonError =>
  invalidInput(path, "is there already, and nucleon did not write it", "Move it away, or name another folder.");

function fileSteps(path: string, content: string): Step[] {
  const before = readIfPresent(path);
  if (before === content) return [];
  if (before !== undefined && !isGenerated(before)) throw inTheWay(path);
  const run = (): void => {
    mkdirSync(dirname(path), { recursive: true });
    writeAtomically(path, content);
  };
  return [{ action: before === undefined ? "create" : "update", kind: "file", id: path, run }];
}

/** What another version wrote goes, and what a user added stays. */
function staleSteps(folder: string, wanted: ReadonlySet<string>): Step[] {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => !wanted.has(path) && isGenerated(readIfPresent(path) ?? ""))
    .map((path) => ({ action: "delete", kind: "file", id: path, run: () => rmSync(path) }));
}

function linkSteps(path: string): Step[] {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (path === process.execPath) return [];
  if (found && !found.isSymbolicLink()) throw inTheWay(path);
  if (found && readlinkSync(path) === process.execPath) return [];
  const run = (): void => {
    mkdirSync(dirname(path), { recursive: true });
    rmSync(path, { force: true });
    symlinkSync(process.execPath, path);
  };
  return [{ action: found ? "update" : "create", kind: "link", id: path, run }];
}

export async function install(config: Config, { path, library, check }: Target): Promise<Change[]> {
  const files = new Map([...(await collectionFiles(config))].map(([name, content]) => [join(path, name), content]));
  if (library) files.set(join(library, `${BINARY_MODULE}.yml`), yamlFile(binaryModulePage()));
  try {
    const steps = [
      ...[...files].flatMap(([file, content]) => fileSteps(file, content)),
      ...staleSteps(path, new Set(files.keys())),
      ...(library ? linkSteps(join(library, BINARY_MODULE)) : []),
    ];
    if (!check) for (const { run } of steps) run();
    return steps;
  } catch (error) {
    if (!errnoOf(error)) throw error;
    const code = errnoOf(error) === "EACCES" ? "no-privilege" : "host-failed";
    throw new NucleonError(
      code,
      `cannot write the collection: ${messageOf(error)}`,
      "Name a folder that you can write to.",
    );
  }
}
