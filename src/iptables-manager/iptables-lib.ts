import type { Family } from "../addresses/ip.ts";
import { NucleonError } from "../errors.ts";
import { type Argv, CommandError, type Exec } from "../exec/exec.ts";
import { asFile } from "../util/text.ts";
import { type Dump, parseDump } from "./dump.ts";
import { targetOf } from "./rule-text.ts";

export const programsOf = (family: Family): [save: string, restore: string] =>
  family === 4 ? ["iptables-save", "iptables-restore"] : ["ip6tables-save", "ip6tables-restore"];

/** iptables refused one particular rule. */
export class RuleError extends NucleonError {
  constructor(
    readonly family: Family,
    readonly table: string,
    readonly chain: string,
    readonly rule: string,
    readonly reason: string,
  ) {
    super("host-failed", `iptables refused "${rule}": ${reason}`);
  }
}

/** The kernel refused a table, and iptables cannot tell for which rule. The legacy back end never can. */
export class TableError extends NucleonError {
  constructor(
    family: Family,
    readonly table: string,
    reason: string,
  ) {
    super(
      "host-failed",
      `the kernel refused the IPv${family} ${table} table: ${reason}`,
      "A match or target may be missing from the kernel, or not allowed in its chain; `dmesg` names it.",
    );
  }
}

function explain(error: unknown, family: Family, lines: readonly string[]): unknown {
  if (!(error instanceof CommandError) || error.code !== "command-failed") return error;
  const reported = Number(/line:? (\d+)/.exec(error.stderr)?.[1]) - 1;
  // Find the jump to the missing chain, since the nft back end reports it only at COMMIT.
  const missing = /Chain '(.*)' does not exist/.exec(error.stderr)?.[1];
  const jump = missing ? lines.findLastIndex((line, at) => at <= reported && targetOf(line) === missing) : -1;
  const index = jump < 0 ? reported : jump;
  const table = lines.findLast((line, at) => at <= index && line.startsWith("*"))?.slice(1) ?? "";
  if (lines[index] === "COMMIT") return new TableError(family, table, error.stderr.trim());
  const [, appendedTo, insertedIn, rule] =
    /^(?:\[\S+\] )?(?:-A (\S+)|-I (\S+) \d+) (.*)$/.exec(lines[index] ?? "") ?? [];
  const reason = error.stderr
    .split("\n")
    .filter((row) => row.trim() !== "" && !/^(Error occurred at|Try `)/.test(row))
    .join(" ")
    .replace(/ip6?tables[\w-]*( v[\d.]+ \(\w+\))?:\s*(line \d+:)?\s*/g, "");
  return rule === undefined ? error : new RuleError(family, table, appendedTo ?? insertedIn ?? "", rule, reason.trim());
}

/** `iptables-save` and `iptables-restore`, with whichever back end the host has chosen. */
export class IptablesLib {
  private readonly dumps = new Map<string, Promise<Dump>>();

  constructor(private readonly exec: Exec) {}

  /** The tables with their counters, read again only after a change of ours or `forget`. */
  read(netns: string | undefined, family: Family): Promise<Dump> {
    const key = `${netns}/${family}`;
    const dump =
      this.dumps.get(key) ??
      this.exec.output([programsOf(family)[0], "--counters"], { netns }).then((text) => parseDump(text));
    this.dumps.set(key, dump);
    return dump;
  }

  forget(): void {
    this.dumps.clear();
  }

  /** `edit` changes tables, `test` only parses, and `replace` writes whole tables. */
  async restore(
    netns: string | undefined,
    family: Family,
    lines: readonly string[],
    mode: "edit" | "test" | "replace",
  ): Promise<void> {
    if (mode !== "test") this.dumps.delete(`${netns}/${family}`);
    const argv: Argv = [
      programsOf(family)[1],
      "--wait",
      "--counters",
      ...(mode === "replace" ? [] : ["--noflush"]),
      ...(mode === "test" ? ["--test"] : []),
    ];
    await this.exec.run(argv, { netns, input: asFile(lines) }).catch((error: unknown) => {
      throw explain(error, family, lines);
    });
  }
}
