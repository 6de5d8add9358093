import { commandsOf } from "nucleon/internal";
import { kinds } from "./kind.ts";

export { rescopedRouters } from "./api/rescoped.ts";
export type * from "./resources.ts";
export * from "./scopes.ts";
export { kinds };

export const commands = commandsOf(kinds);
