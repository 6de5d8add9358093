// A kernel that lacks one module must not cost a namespace its other rules, as it would after a reboot into that kernel.
import { type Culprit, naming } from "../engine/blame.ts";
import type { Desired } from "../engine/objects.ts";
import { RuleError, TableError } from "./iptables-lib.ts";
import type { ChainObject } from "./objects.ts";

/** The dispensable chains that a refusal may be about, in every namespace that is sure to refuse them too. */
function suspectsOf(error: Error, desired: Desired, netns: string | undefined, added: string[]): ChainObject[] {
  const here = desired.inside(netns, "chain").filter(({ dispensable }) => dispensable);
  if (error instanceof TableError)
    return here.filter(({ table, rules }) => table === error.table && rules.some((rule) => added.includes(rule)));
  const module =
    error instanceof RuleError && here.find(({ rules }) => rules.includes(error.rule))?.dispensable?.module;
  return module ? desired.all("chain").filter(({ dispensable }) => dispensable?.module === module) : [];
}

/** Names the resources behind a refusal of the `added` rules, if they are dispensable. */
export function namingDispensable(
  error: unknown,
  desired: Desired,
  netns: string | undefined,
  added: string[],
): unknown {
  if (!(error instanceof Error)) return error;
  const culprits = suspectsOf(error, desired, netns, added).flatMap(({ dispensable }): Culprit[] => {
    if (!dispensable) return [];
    const { module, ...resource } = dispensable;
    return [{ ...resource, reason: `it needs the kernel's ${module}, and ${error.message}`, mayWait: true }];
  });
  return culprits.length > 0 ? naming(error, culprits) : error;
}
