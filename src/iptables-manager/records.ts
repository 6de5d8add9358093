import type { Ledger } from "../model/ledger.ts";
import { AGENT_WRAPS } from "./objects.ts";
import type { RuleSetRecord } from "./rule-set.ts";

/** The driver's section of the ledger: a record for each wrap name in each namespace. */
export const ruleSetRecords = (ledger: Ledger): Record<string, RuleSetRecord> => ledger.section("rule-sets");

export const hasRuleSets = (ledger: Ledger): boolean => Object.keys(ruleSetRecords(ledger)).length > 0;

/** Copies the records of the rule sets that none of Neutron's agents would take over. */
export function keepOwnRuleSets(from: Ledger, to: Ledger): void {
  for (const [key, record] of Object.entries(ruleSetRecords(from)))
    if (!AGENT_WRAPS.includes(record.wrap)) ruleSetRecords(to)[key] = record;
}
