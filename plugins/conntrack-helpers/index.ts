import { commandsOf, type Feature, type ResourceKind } from "nucleon/internal";
import { conntrackHelperKind } from "./kind.ts";
import { allowedHelpers } from "./options.ts";
import { renderHelpers } from "./render.ts";

export const kinds: ResourceKind[] = [conntrackHelperKind];
export const commands = commandsOf(kinds);

/** It renders after `ha`, whose own traffic must stay untracked: the first CT rule that matches decides. */
export const features: Feature[] = [
  { name: "conntrack-helpers", agent: "l3", options: [allowedHelpers], render: renderHelpers },
];
