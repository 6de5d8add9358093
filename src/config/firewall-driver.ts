// The firewall driver option. It is in the core, since `port list` needs it and the firewall plugin depends on net's.
import type { Config } from "./config.ts";
import { as, option, type Parser } from "./option.ts";

export type FirewallDriver = "openvswitch" | "iptables_hybrid" | "noop";

const CLASS_NAMES = new Map<string, FirewallDriver>([
  ["neutron.agent.linux.openvswitch_firewall.OVSFirewallDriver", "openvswitch"],
  ["neutron.agent.linux.openvswitch_firewall.firewall.OVSFirewallDriver", "openvswitch"],
  ["neutron.agent.linux.iptables_firewall.OVSHybridIptablesFirewallDriver", "iptables_hybrid"],
  ["neutron.agent.firewall.NoopFirewallDriver", "noop"],
]);

const asDriver: Parser<FirewallDriver> = (text) =>
  CLASS_NAMES.get(text.trim().replace(":", ".")) ?? as.oneOf("openvswitch", "iptables_hybrid", "noop")(text);

export const firewallDriverOptions = {
  driver: option(
    "securitygroup.firewall_driver",
    as.optional(asDriver),
    "openvswitch",
    "What enforces security groups: openvswitch, iptables_hybrid or noop.",
  ),
  enabled: option("securitygroup.enable_security_group", as.boolean, "true", "False is the same as the noop driver."),
};

export const firewallDriverOf = (config: Config): FirewallDriver =>
  config.get(firewallDriverOptions.enabled) ? (config.get(firewallDriverOptions.driver) ?? "openvswitch") : "noop";
