import type { Generated } from "kysely";
import type * as core from "nucleon/internal";
import type * as firewall from "../../firewall/index.ts";
import type * as metering from "../../metering/index.ts";
import type * as qos from "../../qos/index.ts";

/** What every resource of the API has. Columns are named as its attributes are. */
export interface Standard {
  id: string;
  project_id: string;
  description: string | null;
  tags: string[];
  created_at: string;
  updated_at: string;
  revision_number: number;
}

type Stored<R, Without extends keyof R = never> = Omit<R, "source" | keyof Standard | Without> & Standard;
export type Status = "ACTIVE" | "DOWN" | "ERROR" | "N/A";

export type Network = Stored<core.Network, "dns_domain"> & {
  status: Status;
  is_default: boolean;
  qos_policy_id: string | null;
  dns_domain: string | null;
};
export type Subnet = Stored<core.Subnet>;

export type Port = Stored<core.Port, "dns_name" | "derived" | "security_groups" | "allowed_address_pairs"> & {
  status: Status;
  dns_name: string | null;
  security_groups: string[];
  qos_policy_id: string | null;
  allowed_address_pairs: { ip_address: string; mac_address: string }[];
  "binding:vnic_type": string;
  "binding:profile": Record<string, unknown>;
  "binding:vif_type": "unbound" | "binding_failed" | "ovs" | "distributed";
  "binding:vif_details": Record<string, unknown>;
  /** The hosts whose switch has reported the port up. Only a distributed router's interface has several. */
  wired_on: string[];
  /** No DHCP agent has confirmed the port's present addresses yet. */
  awaits_dhcp: boolean;
};

export type Router = Stored<core.Router, "interfaces" | "external_gateway_info" | "host"> & {
  status: Status;
  gw_port_id: string | null;
  enable_snat: boolean;
  /** The L3 agent that carries the router, or a distributed router's SNAT. */
  agent_id: string | null;
};

export type FloatingIp = Stored<core.FloatingIp, "name"> & {
  status: Status;
  /** The port that holds the address on the external network. */
  floating_port_id: string;
};

export type SecurityGroup = Stored<firewall.SecurityGroup>;
export type SecurityGroupRule = Stored<firewall.SecurityGroupRule, "name">;
export type AddressGroup = Stored<firewall.AddressGroup>;
export type MeteringLabel = Stored<metering.MeteringLabel>;
export type MeteringLabelRule = Stored<metering.MeteringLabelRule, "name">;
export type QosPolicy = Stored<qos.QosPolicy, "rules"> & { shared: boolean; is_default: boolean };

type QosRule<Type> = Omit<Extract<qos.QosRule, { type: Type }>, "type"> & Standard & { qos_policy_id: string };

export interface Agent {
  id: string;
  agent_type: string;
  binary: string;
  topic: string;
  host: string;
  admin_state_up: boolean;
  description: string | null;
  availability_zone: string | null;
  configurations: Record<string, unknown>;
  created_at: string;
  started_at: string;
  heartbeat_timestamp: string;
}

export const ROLES = ["admin", "member", "reader"] as const;
export type Role = (typeof ROLES)[number];

export interface Token {
  /** Its name. */
  id: string;
  hash: string;
  project_id: string;
  role: Role;
  created_at: string;
}

/** The tables whose rows have an id, and whose changes a transaction records. */
export interface Rows {
  networks: Network;
  subnets: Subnet;
  ports: Port;
  routers: Router;
  floatingips: FloatingIp;
  security_groups: SecurityGroup;
  security_group_rules: SecurityGroupRule;
  address_groups: AddressGroup;
  metering_labels: MeteringLabel;
  metering_label_rules: MeteringLabelRule;
  qos_policies: QosPolicy;
  qos_bandwidth_limit_rules: QosRule<"bandwidth_limit">;
  qos_dscp_marking_rules: QosRule<"dscp_marking">;
  agents: Agent;
  dhcp_bindings: { id: string; network_id: string; agent_id: string };
  /** The id is the host's name. */
  dvr_macs: { id: string; mac_address: string };
  tokens: Token;
}

export type Table = keyof Rows;

export interface Tables extends Rows {
  /** `ordinal` is the address in fixed-width hex, so that text order is numeric order. */
  ip_allocations: { subnet_id: string; ordinal: string; ip_address: string; port_id: string };
  ip_cursors: { subnet_id: string; ordinal: string };
  port_security_groups: { port_id: string; security_group_id: string };
  quotas: { project_id: string; resource: string; most: number };
  usage: { project_id: string; resource: string; used: number };
  outbox: { id: Generated<number>; created_at: string; message: object };
  facts: { name: "first token" | "url"; value: string };
  layouts: { version: number };
}

const fromJson = (value: unknown): unknown => JSON.parse(value as string);
const decodedBy = (decode: (value: unknown) => unknown, ...columns: string[]) =>
  columns.map((column) => [column, decode] as const);

/** How to read what SQLite or PostgreSQL returns in another type. A column's name means one type in every table. */
export const DECODERS: ReadonlyMap<string, (value: unknown) => unknown> = new Map([
  ...decodedBy(Boolean, "admin_state_up", "shared", "port_security_enabled", "router:external", "is_default"),
  ...decodedBy(Boolean, "enable_dhcp", "awaits_dhcp", "distributed", "enable_snat", "stateful", "excluded"),
  ...decodedBy(Number, "provider:segmentation_id"),
  ...decodedBy(fromJson, "tags", "allocation_pools", "dns_nameservers", "host_routes", "routes", "addresses"),
  ...decodedBy(fromJson, "fixed_ips", "security_groups", "allowed_address_pairs", "extra_dhcp_opts", "wired_on"),
  ...decodedBy(fromJson, "binding:profile", "binding:vif_details", "configurations", "message"),
]);

export const isJsonColumn = (column: string): boolean => DECODERS.get(column) === fromJson;
