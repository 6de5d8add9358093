import type { PluginSource } from "nucleon";

/** In the order in which they render. Bridges get their flows in that order too, so `br` is first. */
export const BUILT_IN_PLUGINS: readonly PluginSource[] = [];
