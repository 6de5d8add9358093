import { type Feature, type HostObject, listCommand, type Node, showCommand } from "nucleon/internal";
import { ROUTER_BRIDGE } from "../vpc/index.ts";
import { checkChainNames } from "./chains.ts";
import { Show } from "./commands/show.ts";
import { renderMetering } from "./counters.ts";
import { MeterTable } from "./flows.ts";
import { checkRules } from "./rules.ts";
import { labelView, ruleView } from "./views.ts";

export { type LabelReading, type RouterReading, readMeters } from "./counters.ts";
export { type MeteredRouter, meteredRouters } from "./points.ts";

export const commands = {
  "meter:list": listCommand(labelView),
  "meter:show": Show,
  "meter:rule:list": listCommand(ruleView),
  "meter:rule:show": showCommand(ruleView),
};

function* render(node: Node): Iterable<HostObject> {
  checkRules(node);
  checkChainNames(node);
  yield* renderMetering(node);
}

export const features: Feature[] = [
  { name: "metering", agent: "metering", render, tables: () => [[ROUTER_BRIDGE, MeterTable]] },
];
