import { commandsOf, type Feature, type HostObject, type Node } from "nucleon/internal";
import { ROUTER_BRIDGE } from "../vpc/index.ts";
import { checkChainNames } from "./chains.ts";
import { Show } from "./commands/show.ts";
import { renderMetering } from "./counters.ts";
import { MeterTable } from "./flows.ts";
import { kinds } from "./kind.ts";

export { type LabelReading, type RouterReading, readMeters } from "./counters.ts";
export * from "./kind.ts";
export { type MeteredRouter, meteredRouters } from "./points.ts";
export type * from "./resources.ts";

export const commands = { ...commandsOf(kinds), "meter:show": Show };

function* render(node: Node): Iterable<HostObject> {
  checkChainNames(node);
  yield* renderMetering(node);
}

export const features: Feature[] = [
  { name: "metering", agent: "metering", render, tables: () => [[ROUTER_BRIDGE, MeterTable]] },
];
