import { anyAddress, field, networkOf, parsePrefixed, parseProtocol, protocolNumber } from "nucleon/internal";
import { ruleFaults, securityGroupRuleKind } from "../../firewall/index.ts";
import { computed, fixed, owned, revised, uuid } from "../api/attributes.ts";
import { type Context, SYSTEM } from "../api/context.ts";
import { badRequest, conflict } from "../api/errors.ts";
import { refuseFaults } from "../api/faults.ts";
import { lookUp, lookUpOwn, pick, resource } from "../api/resource.ts";
import type { SecurityGroupRule } from "../storage/tables.ts";
import { ADDRESS_GROUP, SECURITY_GROUP, SECURITY_GROUP_RULE } from "./kinds.ts";
import { AgentType } from "./liveness.ts";

const { shape } = securityGroupRuleKind.schema();

/** A number stays a number, and a prefix keeps its host bits: clients compare what they get with what they sent. */
const protocol = field.scalar("a protocol's name or number", (text) =>
  /^\d+$/.test(text) ? parseProtocol(text) && String(Number(text)) : parseProtocol(text),
);
const prefix = field.scalar("an address or a CIDR", parsePrefixed);

const nameOf = ({ protocol }: SecurityGroupRule): string | undefined =>
  protocol === null ? undefined : parseProtocol(protocol);

function checkRule({ caller }: Context, rule: SecurityGroupRule): void {
  const protocol = nameOf(rule) ?? null;
  // Neutron goes by the name, though 6in4 is IPv4. A cloud file may hold such a rule, so an import may too.
  if (rule.ethertype === "IPv4" && protocol?.startsWith("ipv6-") && caller !== SYSTEM)
    throw badRequest(
      "SecurityGroupEthertypeConflictWithProtocol",
      `The protocol ${protocol} needs the ethertype IPv6.`,
    );
  refuseFaults(ruleFaults({ ...rule, protocol }));
}

/** Only iptables matches the ports of these protocols, so the rule needs a node that filters with it. */
async function requireDriver({ db, caller }: Context, rule: SecurityGroupRule): Promise<void> {
  const name = nameOf(rule);
  if (rule.port_range_min === null || (name !== "dccp" && name !== "udplite") || caller === SYSTEM) return;
  const switches = await db.all("agents", { agent_type: AgentType.OVS });
  if (switches.length > 0 && !switches.some(({ configurations }) => configurations.ovs_hybrid_plug))
    throw badRequest(
      "SecurityGroupInvalidProtocolForPort",
      `Open vSwitch cannot match the ports of ${name}, and no node has the iptables_hybrid driver. Allow the whole protocol.`,
    );
}

function normalised(rule: SecurityGroupRule): SecurityGroupRule {
  const isIcmp6 = rule.ethertype === "IPv6" && nameOf(rule) === "icmp";
  const isEveryPort = rule.port_range_min === 1 && rule.port_range_max === 65535;
  return {
    ...rule,
    ...(isIcmp6 && { protocol: rule.protocol === "icmp" ? "ipv6-icmp" : String(protocolNumber("ipv6-icmp")) }),
    ...(isEveryPort && { port_range_min: null, port_range_max: null }),
  };
}

/** Equal for two rules that let the same traffic pass. */
const meaningOf = (rule: SecurityGroupRule): string =>
  [
    ...Object.values(
      pick(
        rule,
        "direction",
        "ethertype",
        "port_range_min",
        "port_range_max",
        "remote_group_id",
        "remote_address_group_id",
      ),
    ),
    nameOf(rule),
    networkOf(rule.remote_ip_prefix ?? anyAddress(rule.ethertype === "IPv4" ? 4 : 6)),
  ].join();

export const securityGroupRules = resource({
  ...SECURITY_GROUP_RULE,
  path: "security-group-rules",
  quota: "security_group_rule",
  attributes: {
    ...owned,
    ...revised,
    security_group_id: fixed(uuid),
    direction: fixed(shape.direction),
    ethertype: fixed(shape.ethertype, { invalid: "SecurityGroupRuleInvalidEtherType" }),
    protocol: fixed(field.orNull(protocol), { invalid: "SecurityGroupRuleInvalidProtocol" }),
    port_range_min: fixed(shape.port_range_min, { invalid: "SecurityGroupInvalidPortValue" }),
    port_range_max: fixed(shape.port_range_max, { invalid: "SecurityGroupInvalidPortValue" }),
    remote_ip_prefix: fixed(field.orNull(prefix), { invalid: "InvalidCIDR" }),
    normalized_cidr: computed(),
    remote_group_id: fixed(shape.remote_group_id),
    remote_address_group_id: fixed(shape.remote_address_group_id),
  },
  compute:
    async () =>
    ({ remote_ip_prefix: prefix }) => ({ normalized_cidr: prefix && networkOf(prefix) }),

  async create(context, values, base) {
    const { db } = context;
    const asked: SecurityGroupRule = {
      ...base,
      ...pick(values, "security_group_id", "direction", "ethertype", "protocol", "port_range_min", "port_range_max"),
      ...pick(values, "remote_ip_prefix", "remote_group_id", "remote_address_group_id"),
    };
    checkRule(context, asked);
    const rule = normalised(asked);
    await requireDriver(context, rule);
    const group = await lookUpOwn(context, SECURITY_GROUP, rule.security_group_id);
    if (rule.remote_group_id) await lookUp(context, SECURITY_GROUP, rule.remote_group_id);
    if (rule.remote_address_group_id) await lookUp(context, ADDRESS_GROUP, rule.remote_address_group_id);
    const alike = await db.all(
      "security_group_rules",
      pick(rule, "security_group_id", "direction", "ethertype", "port_range_min"),
    );
    const twin = alike.find((other) => meaningOf(other) === meaningOf(rule));
    if (twin) throw conflict("SecurityGroupRuleExists", `The group has such a rule, with the id ${twin.id}.`);
    await db.touch("security_groups", group.id);
    return db.insert("security_group_rules", rule);
  },

  // Whoever sees a rule owns it or its group.
  mayRemove: async () => true,

  async remove({ db }, rule) {
    await db.delete("security_group_rules", rule);
    await db.touch("security_groups", rule.security_group_id);
  },
});
