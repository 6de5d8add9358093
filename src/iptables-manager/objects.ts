import type { Family } from "../addresses/ip.ts";
import type { InNamespace } from "../ip-lib/objects.ts";
import type { ResourceRef } from "../model/omit.ts";

export const BUILT_IN_CHAINS = {
  raw: ["PREROUTING", "OUTPUT"],
  mangle: ["PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"],
  nat: ["PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"],
  security: ["INPUT", "FORWARD", "OUTPUT"],
  filter: ["INPUT", "FORWARD", "OUTPUT"],
} as const;

export type Table = keyof typeof BUILT_IN_CHAINS;
export const TABLES = Object.keys(BUILT_IN_CHAINS) as Table[];

export const isBuiltIn = (table: Table, chain: string): boolean =>
  (BUILT_IN_CHAINS[table] as readonly string[]).includes(chain);

export const MAX_CHAIN_NAME = 28;

/** The chains with one wrap name in one namespace form a rule set. */
export interface RuleSetId extends InNamespace {
  wrap: string;
  owner: string;
}

/** Rules for the chain `WRAP-name`. Several objects for one chain add up, in order. */
export interface ChainObject extends RuleSetId {
  kind: "chain";
  family: Family;
  table: Table;
  name: string;
  /** As after `-A CHAIN`. The target `$other` means `WRAP-other`. */
  rules: readonly string[];
  /** The chain keeps its name, and may hold others' rules as well. */
  unwrapped?: boolean;
  /** For a built-in chain. */
  policy?: string;
  /** The rules serve this resource alone, and need a kernel module. If they are refused, even a command goes on without it. */
  dispensable?: ResourceRef & { module: string };
}

/** A set of networks on the host, which rules can match in one step. */
export interface IpsetObject {
  kind: "ipset";
  /** Up to 31 characters. It must differ between the families. */
  name: string;
  family: Family;
  /** CIDRs without host bits. */
  members: readonly string[];
}

export const chains = (
  set: RuleSetId,
  family: Family,
  table: Table,
  rules: Record<string, readonly string[]>,
): ChainObject[] =>
  Object.entries(rules).map(([name, list]) => ({ kind: "chain", ...set, family, table, name, rules: list }));

/** The wrap names of Neutron's agents, which the features use too. */
export const Wrap = {
  L3: "neutron-l3-agent",
  DHCP: "neutron-dhcp-age",
  METERING: "neutron-meter",
  FIREWALL: "neutron-openvswi",
} as const;
export const AGENT_WRAPS: readonly string[] = Object.values(Wrap);
