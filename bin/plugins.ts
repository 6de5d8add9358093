import type { PluginSource } from "nucleon";
import * as lab from "../plugins/lab/index.ts";
import labPjson from "../plugins/lab/package.json" with { type: "json" };

/** In the order in which they render. Bridges get their flows in that order too, so `br` is first. */
export const BUILT_IN_PLUGINS: readonly PluginSource[] = [{ pjson: labPjson, module: lab }];
