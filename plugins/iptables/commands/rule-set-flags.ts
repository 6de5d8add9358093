import { Flags } from "@oclif/core";
import { type Problems, parseWith } from "nucleon/internal";
import { wrapName } from "../rule-file.ts";
import { DEFAULT_WRAP, type RuleSetName } from "../rule-sets.ts";

export const ruleSetFlags = {
  netns: Flags.string({ summary: "The network namespace; by default the host's own.", helpValue: "NAME" }),
  "wrap-name": Flags.string({
    summary: `The prefix of the rule set's chains; by default the file's wrap_name, or ${DEFAULT_WRAP}.`,
    helpValue: "NAME",
  }),
};

export function nameFrom(
  { netns, "wrap-name": typed }: { netns?: string; "wrap-name"?: string },
  inFile: string | undefined,
  problems: Problems,
): RuleSetName {
  const wrap = typed === undefined ? inFile : parseWith(wrapName, typed, () => "--wrap-name", problems);
  return { netns, wrap: wrap ?? DEFAULT_WRAP };
}
