import { sql } from "kysely";
import type { Condition, Context, Stored } from "../../server/sdk.ts";
import type { AddressGroup, SecurityGroup, SecurityGroupRule } from "../resources.ts";

export type GroupRow = Stored<SecurityGroup>;
export type RuleRow = Stored<SecurityGroupRule, "name">;

declare module "../../server/sdk.ts" {
  interface Rows {
    security_groups: GroupRow;
    security_group_rules: RuleRow;
    address_groups: Stored<AddressGroup>;
  }
  interface Tables {
    /** An index of the ports' `security_groups`. */
    port_security_groups: { port_id: string; security_group_id: string };
  }
  interface Port {
    security_groups: string[];
  }
}

/** The ports in any of these groups. */
export const inGroups = ({ db }: Context, ids: readonly string[]): Condition =>
  sql`id in (select port_id from port_security_groups where ${db.among("security_group_id", ids)})`;
