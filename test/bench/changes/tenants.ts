// The cloud of the comparison, in terms that belong to neither system.
// A tenant has a router, the networks 10.0.1.0/24 and 10.0.2.0/24, and a stateful security group for its guests.
import type { Background } from "../../e2e/support/lab.ts";

export const SIDES = [1, 2];
export const [OPEN_PORT, CLOSED_PORT] = [7000, 7001];

export interface Port {
  tenant: number;
  /** Which of the tenant's networks it is on. */
  side: number;
  name: string;
  mac: string;
  ip: string;
}

export function portOf(tenant: number, side: number, host: number): Port {
  const bytes = [tenant >> 8, tenant & 255, side, host].map((byte) => byte.toString(16).padStart(2, "0"));
  return {
    tenant,
    side,
    name: `p${tenant}-${side}-${host}`,
    mac: `fa:16:${bytes.join(":")}`,
    ip: `10.0.${side}.${host}`,
  };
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

const rulesOf = (tenant: number): Rule[] => [
  { tenant, direction: "egress" },
  { tenant, direction: "ingress", protocol: "icmp" },
  { tenant, direction: "ingress", protocol: "tcp", port: 22, prefix: "10.0.0.0/16" },
  { tenant, direction: "ingress", protocol: "tcp", port: 5001, fromGroup: true },
  { tenant, direction: "ingress", protocol: "udp", port: OPEN_PORT, fromGroup: true },
];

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

/** A system that runs the cloud on one node. */
export interface Contender {
  /** All of its processes but the switch's. */
  readonly programs: Background[];
  /** Does the client's work for a change, and returns the one act that hands it over. */
  prepare(addition: Addition): () => unknown;
  startAgent(): void;
  /** Leaves the flows as they are. */
  stopAgent(): Promise<unknown>;
}
