import { type ChainObject, type Family, type Feature, part, Slot, type Table } from "nucleon/internal";

export interface Chain {
  family: Family;
  table: Table;
  name: string;
  rules: readonly string[];
  /** It keeps its name, as in an `iptables-save` file. */
  unwrapped?: boolean;
  policy?: string;
}

/** A rule set is known by its namespace and wrap name. */
export interface RuleSetName {
  netns?: string;
  wrap: string;
}

export interface RuleSet extends RuleSetName {
  chains: Chain[];
}

export const DEFAULT_WRAP = "nucleon";
export const RULE_SETS = new Slot<RuleSet>("rule-set");

export const idOf = ({ netns, wrap }: RuleSetName): string => (netns === undefined ? wrap : `${netns}/${wrap}`);
export const ownerOf = (set: RuleSetName): string => `rule set ${idOf(set)}`;

export const objectsOf = (set: RuleSet): ChainObject[] =>
  set.chains.map((chain) => ({ kind: "chain", netns: set.netns, wrap: set.wrap, owner: ownerOf(set), ...chain }));

export const ruleSets: Feature = {
  name: "iptables",
  standalone: true,
  render: part((node) => Object.values(RULE_SETS.read(node.model)).flatMap(objectsOf)),
};
