import { commandsOf, type Feature } from "nucleon/internal";
import { ROUTER_BRIDGE } from "../vpc/index.ts";
import { Show } from "./commands/show.ts";
import { renderMetering } from "./counters.ts";
import { MeterTable } from "./flows.ts";
import { kinds } from "./kind.ts";

export { type LabelReading, type RouterReading, readMeters } from "./counters.ts";
export * from "./kind.ts";
export { type MeteredRouter, meteredRouters } from "./points.ts";
export type * from "./resources.ts";

export const commands = { ...commandsOf(kinds), "meter:show": Show };

export const features: Feature[] = [
  { name: "metering", agent: "metering", render: renderMetering, tables: () => [[ROUTER_BRIDGE, MeterTable]] },
];
