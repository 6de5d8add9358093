import { type Feature, listCommand, showCommand } from "nucleon/internal";
import { Fw } from "./openflow/layout.ts";
import { firewallOptions } from "./options.ts";
import { renderFirewall } from "./render.ts";
import { addressGroupView, groupView, ruleView } from "./views.ts";

export { type Decision, decide, type Probe } from "./decide.ts";
export { filterOf, identitiesOf } from "./guests.ts";
export { Fw, SUBJECT } from "./openflow/layout.ts";
export { type FirewallDriver, firewallDriverOf } from "./options.ts";
export { IpProtocol } from "./permits.ts";
export { firewallOptions };

export const commands = {
  "firewall:list": listCommand(groupView),
  "firewall:show": showCommand(groupView),
  "firewall:rule:list": listCommand(ruleView),
  "firewall:rule:show": showCommand(ruleView),
  "firewall:address-group:list": listCommand(addressGroupView),
  "firewall:address-group:show": showCommand(addressGroupView),
};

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
