import { commandsOf, type Feature } from "nucleon/internal";
import { kinds } from "./kind.ts";
import { Fw } from "./openflow/layout.ts";
import { firewallOptions } from "./options.ts";
import { renderFirewall } from "./render.ts";

export { type Decision, decide, type Probe } from "./decide.ts";
export { allowedSourcesOf, filterOf, type Guest, guestsOn } from "./guests.ts";
export * from "./kind.ts";
export { deliverTo, multicastCopiesOn } from "./openflow/delivery.ts";
export { FILTERED_PORT, Fw, RARP } from "./openflow/layout.ts";
export { type FirewallDriver, firewallDriverOf } from "./options.ts";
export { IpProtocol } from "./permits.ts";
export type * from "./resources.ts";
export * from "./rules.ts";
export { firewallOptions };

export const commands = commandsOf(kinds);

const TABLE_NAMES = Object.fromEntries(Object.entries(Fw).map(([name, table]) => [`FIREWALL_${name}`, table]));

export const features: Feature[] = [
  {
    name: "firewall",
    agent: "ovs",
    options: Object.values(firewallOptions),
    tables: (node) => [[node.integrationBridge, TABLE_NAMES]],
    render: renderFirewall,
  },
];
