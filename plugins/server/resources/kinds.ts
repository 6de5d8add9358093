import { sql } from "kysely";
import type { Kind } from "../api/resource.ts";
import type { Table } from "../storage/tables.ts";
import { is } from "../storage/transaction.ts";

// Who sees what. Resources refer to each other through these, and so need not import each other.

const kind = <T extends Table>(
  table: T,
  singular: string,
  missing: string,
  alsoVisible?: Kind["alsoVisible"],
): Kind<T> => ({
  table,
  singular,
  missing,
  alsoVisible,
});

const ofVisiblePolicy: Kind["alsoVisible"] = () => sql`qos_policy_id in (select id from qos_policies where shared)`;

export const NETWORK = kind("networks", "network", "NetworkNotFound", () => sql`(shared or "router:external")`);
export const SUBNET = kind(
  "subnets",
  "subnet",
  "SubnetNotFound",
  ({ caller }) => sql`network_id in (select id from networks where shared or project_id = ${caller.project_id})`,
);
export const PORT = kind(
  "ports",
  "port",
  "PortNotFound",
  ({ caller }) => sql`network_id in (select id from networks where project_id = ${caller.project_id})`,
);
export const ROUTER = kind("routers", "router", "RouterNotFound");
export const FLOATING_IP = kind("floatingips", "floatingip", "FloatingIPNotFound");
export const SECURITY_GROUP = kind("security_groups", "security_group", "SecurityGroupNotFound");
export const SECURITY_GROUP_RULE = kind(
  "security_group_rules",
  "security_group_rule",
  "SecurityGroupRuleNotFound",
  ({ caller }) => sql`security_group_id in (select id from security_groups where project_id = ${caller.project_id})`,
);
export const ADDRESS_GROUP = kind("address_groups", "address_group", "AddressGroupNotFound");
export const METERING_LABEL = kind("metering_labels", "metering_label", "MeteringLabelNotFound", "never");
export const METERING_RULE = kind("metering_label_rules", "metering_label_rule", "MeteringLabelRuleNotFound", "never");
export const QOS_POLICY = kind("qos_policies", "policy", "QosPolicyNotFound", () => is("shared", true));
export const BANDWIDTH_RULE = kind(
  "qos_bandwidth_limit_rules",
  "bandwidth_limit_rule",
  "QosRuleNotFound",
  ofVisiblePolicy,
);
export const DSCP_RULE = kind("qos_dscp_marking_rules", "dscp_marking_rule", "QosRuleNotFound", ofVisiblePolicy);
export const AGENT = kind("agents", "agent", "AgentNotFound", "never");
