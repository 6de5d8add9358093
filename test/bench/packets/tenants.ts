// A cloud of like tenants, in terms that belong neither to nucleon nor to OVN.
// A tenant has a router, the networks 10.0.1.0/24 and 10.0.2.0/24, and a stateful security group for its guests.
import { deriveId } from "nucleon/internal";

export const SIDES = [1, 2];
export const [OPEN_PORT, CLOSED_PORT] = [7000, 7001];

export interface Port {
  tenant: number;
  /** Which of the tenant's networks it is on. */
  side: number;
  id: string;
  /** Also of its interface on the switch. */
  name: string;
  mac: string;
  ip: string;
}

export function portOf(tenant: number, side: number, host: number): Port {
  const bytes = [tenant >> 8, tenant & 255, side, host].map((byte) => byte.toString(16).padStart(2, "0"));
  const name = `p${tenant}-${side}-${host}`;
  return { tenant, side, id: deriveId(name), name, mac: `fa:16:${bytes.join(":")}`, ip: `10.0.${side}.${host}` };
}

export const gatewayOf = (tenant: number, side: number): Port => portOf(tenant, side, 1);
export const guestsOf = (tenant: number): Port[] => SIDES.map((side) => portOf(tenant, side, 10));
export const networkOf = (tenant: number, side: number): string => `net${tenant}-${side}`;
export const groupOf = (tenant: number): string => `sg${tenant}`;

export interface Rule {
  tenant: number;
  direction: "ingress" | "egress";
  protocol?: "icmp" | "tcp" | "udp";
  port?: number;
  prefix?: string;
  /** It admits only the group's members. */
  fromGroup?: boolean;
}

export const rulesOf = (tenant: number): Rule[] => [
  { tenant, direction: "egress" },
  { tenant, direction: "ingress", protocol: "icmp" },
  { tenant, direction: "ingress", protocol: "tcp", port: 22, prefix: "10.0.0.0/16" },
  { tenant, direction: "ingress", protocol: "tcp", port: 5001, fromGroup: true },
  { tenant, direction: "ingress", protocol: "udp", port: OPEN_PORT, fromGroup: true },
];

/** Opens one more UDP port. */
export const ruleFor = (tenant: number, port: number): Rule => ({
  tenant,
  direction: "ingress",
  protocol: "udp",
  port,
  prefix: "10.0.0.0/16",
});

/** A rule as a cloud file or a request has it. */
export const ruleFields = ({ direction, protocol, port, prefix, fromGroup }: Rule, group: string) => ({
  security_group_id: group,
  direction,
  protocol,
  port_range_min: port,
  port_range_max: port,
  remote_ip_prefix: prefix,
  remote_group_id: fromGroup ? group : undefined,
});

/** What one change adds to the cloud. */
export interface Addition {
  tenants?: number[];
  guests?: Port[];
  rules?: Rule[];
}

/** Whole tenants, with two guests and five rules each, and any further guests. */
export const newTenants = (tenants: number[], more: Port[] = []): Addition => ({
  tenants,
  guests: [...tenants.flatMap(guestsOf), ...more],
  rules: tenants.flatMap(rulesOf),
});
