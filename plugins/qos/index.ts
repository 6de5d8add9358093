import { commandsOf, type Feature } from "nucleon/internal";
import { kinds } from "./kind.ts";
import { checkUplinkRates, qosOptions } from "./options.ts";
import { renderPolicers } from "./policers.ts";
import { renderPlugged, renderServices } from "./render.ts";
import { routerLeftovers, switchLeftovers } from "./succession.ts";
import { tableNames } from "./tables.ts";

export * from "./kind.ts";
export type * from "./resources.ts";
export * from "./rules.ts";

export const commands = commandsOf(kinds);

export const features: Feature[] = [
  {
    name: "qos",
    agent: "ovs",
    options: Object.values(qosOptions),
    check: checkUplinkRates,
    render: (node) => [...renderPlugged(node), ...switchLeftovers(node)],
    renderLast: renderServices,
    tables: tableNames,
  },
  { name: "router-qos", agent: "l3", render: (node) => [...renderPolicers(node), ...routerLeftovers(node)] },
];
