import { sql } from "kysely";
import { field } from "nucleon/internal";
import { securityGroupKind } from "../../firewall/index.ts";
import { computed, constant, flag, parse, readOnly, standard } from "../api/attributes.ts";
import { type Context, isAdmin } from "../api/context.ts";
import { conflict } from "../api/errors.ts";
import { newStandard, pick, present, resource } from "../api/resource.ts";
import type { SecurityGroup, SecurityGroupRule } from "../storage/tables.ts";
import { anyOf, is } from "../storage/transaction.ts";
import { SECURITY_GROUP } from "./kinds.ts";
import { requireRoom } from "./quotas.ts";
import { securityGroupRules } from "./security-group-rules.ts";

const DEFAULT = "default";
const isDefaultName = (name: string): boolean => name.toLowerCase() === DEFAULT;

/** Lets all traffic of both IP versions pass in one direction. */
export async function allowAll(
  { db }: Context,
  group: SecurityGroup,
  direction: SecurityGroupRule["direction"],
  remote_group_id: string | null = null,
): Promise<void> {
  for (const ethertype of ["IPv4", "IPv6"] as const)
    await db.insert("security_group_rules", {
      ...newStandard(group.project_id, null),
      security_group_id: group.id,
      direction,
      ethertype,
      protocol: null,
      port_range_min: null,
      port_range_max: null,
      remote_ip_prefix: null,
      remote_group_id,
      remote_address_group_id: null,
    });
}

/** Made when a project first needs it: its members reach each other, and anything outside. */
export async function defaultGroupOf(context: Context, project_id: string): Promise<SecurityGroup> {
  const existing = await context.db.first("security_groups", { project_id, name: DEFAULT });
  if (existing) return existing;
  const group = await context.db.insert("security_groups", {
    ...newStandard(project_id, "Default security group"),
    name: DEFAULT,
    stateful: true,
  });
  await allowAll(context, group, "egress");
  await allowAll(context, group, "ingress", group.id);
  return group;
}

/** Whether a default group has the rules that it was made with, and no other group's rule names it. */
export async function hasOnlyFirstRules({ db }: Context, { id }: SecurityGroup): Promise<boolean> {
  const rules = await db.all("security_group_rules", anyOf([is("security_group_id", id), is("remote_group_id", id)]));
  const isFirst = (rule: SecurityGroupRule): boolean =>
    rule.security_group_id === id &&
    rule.remote_group_id === (rule.direction === "ingress" ? id : null) &&
    (rule.protocol ?? rule.remote_ip_prefix ?? rule.remote_address_group_id) === null;
  return rules.length === 4 && rules.every(isFirst);
}

async function refuseIfUsed({ db }: Context, { id }: SecurityGroup, action: string): Promise<void> {
  const member = await db.query
    .selectFrom("port_security_groups")
    .select("port_id")
    .where("security_group_id", "=", id)
    .limit(1)
    .executeTakeFirst();
  if (member) throw conflict("SecurityGroupInUse", `Port ${member.port_id} is in the group, so it cannot ${action}.`);
}

function refuseDefaultName(name: string): void {
  if (isDefaultName(name))
    throw conflict("SecurityGroupDefaultAlreadyExists", "The name default belongs to the project's own default group.");
}

const nestedRule = { ...securityGroupRules, attributes: { ...securityGroupRules.attributes, tags: readOnly() } };

export const securityGroups = resource({
  ...SECURITY_GROUP,
  path: "security-groups",
  quota: "security_group",
  attributes: {
    ...standard,
    stateful: flag(securityGroupKind.schema().shape.stateful),
    shared: constant(false),
    security_group_rules: computed(),
  },
  filters: {
    shared: (_, values) =>
      anyOf(values.map((value) => sql.lit(!parse(field.boolean, value, "shared", "InvalidInput")))),
  },
  beforeList: (context) => defaultGroupOf(context, context.caller.project_id),

  async compute(context, rows) {
    const rules = await context.db.all("security_group_rules", { security_group_id: rows.map(({ id }) => id) });
    const rulesOf = Map.groupBy(await present(context, nestedRule, rules), (rule) => rule.security_group_id);
    return ({ id }) => ({ security_group_rules: rulesOf.get(id) ?? [] });
  },

  async create(context, values, base) {
    refuseDefaultName(values.name);
    await defaultGroupOf(context, base.project_id);
    const group = await context.db.insert("security_groups", { ...base, ...pick(values, "name", "stateful") });
    await allowAll(context, group, "egress");
    await requireRoom(context, "security_group_rule");
    return group;
  },

  async update(context, group, values) {
    const { name = group.name, stateful = group.stateful } = values;
    if (name !== group.name && group.name === DEFAULT)
      throw conflict("SecurityGroupCannotUpdateDefault", "The default group keeps its name.");
    if (name !== group.name) refuseDefaultName(name);
    if (stateful !== group.stateful) await refuseIfUsed(context, group, "change between stateful and stateless");
    await context.db.update("security_groups", group, pick(values, "name", "description", "stateful"));
  },

  async remove(context, group) {
    const { db } = context;
    await refuseIfUsed(context, group, "be deleted");
    if (group.name === DEFAULT && !isAdmin(context))
      throw conflict("SecurityGroupCannotRemoveDefault", "Only an admin may delete a default group.");
    await db.deleteAll("security_group_rules", { security_group_id: group.id });
    for (const rule of await db.all("security_group_rules", { remote_group_id: group.id }))
      await securityGroupRules.remove(context, rule);
    await db.delete("security_groups", group);
  },
});
