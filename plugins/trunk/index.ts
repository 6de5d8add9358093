import { commandsOf } from "nucleon/internal";
import { kinds } from "./kind.ts";

export * from "./kind.ts";
export * from "./resources.ts";

export const commands = commandsOf(kinds);
