import * as z from "zod";
import { once } from "../../util/collections.ts";
import { parseProtocol } from "../protocols.ts";
import * as f from "./fields.ts";

const direction = f.oneOf("ingress", "egress");

export const securityGroupRuleSchema = once(() =>
  f.mapping(
    {
      ...f.identity,
      security_group_id: f.orDerived(f.reference),
      direction,
      ethertype: f.oneOf("IPv4", "IPv6").default("IPv4"),
      protocol: z
        .preprocess(
          (value) => (value === "any" ? null : value),
          f.orNull(f.scalar("a protocol's name or number", parseProtocol, { type: ["string", "integer"] })),
        )
        .default(null),
      port_range_min: f.orNull(f.integer(0, 65535)),
      port_range_max: f.orNull(f.integer(0, 65535)),
      remote_ip_prefix: f.orNull(f.prefix),
      remote_group_id: f.orNull(f.reference),
      remote_address_group_id: f.orNull(f.reference),
    },
    { ...f.bookkeeping, ...f.readOnly("normalized_cidr", "belongs_to_default_sg") },
  ),
);

export const securityGroupSchema = once(() =>
  f.mapping(
    {
      ...f.identity,
      stateful: f.boolean.default(true),
      security_group_rules: f.list(securityGroupRuleSchema()).optional(),
    },
    { ...f.bookkeeping, ...f.readOnly("shared") },
  ),
);

export const addressGroupSchema = once(() =>
  f.mapping({ ...f.identity, addresses: f.list(f.prefix).default([]) }, { ...f.bookkeeping, ...f.readOnly("shared") }),
);

export const meteringLabelSchema = once(() =>
  f.mapping({ ...f.identity, shared: f.boolean.default(false) }, f.bookkeeping),
);

export const meteringLabelRuleSchema = once(() =>
  f.mapping(
    {
      ...f.identity,
      metering_label_id: f.reference,
      direction,
      source_ip_prefix: f.orNull(f.prefix),
      destination_ip_prefix: f.orNull(f.prefix),
      remote_ip_prefix: f.orNull(f.prefix),
      excluded: f.boolean.default(false),
    },
    f.bookkeeping,
  ),
);

const ruleBookkeeping = f.readOnly("id", "qos_policy_id", "tenant_id", "project_id");

const qosRuleSchema = once(() =>
  z.discriminatedUnion(
    "type",
    [
      f.mapping(
        {
          type: z.literal("bandwidth_limit"),
          direction: direction.default("egress"),
          max_kbps: f.integer(0, 2 ** 31 - 1),
          max_burst_kbps: f.integer(0, 2 ** 31 - 1).default(0),
        },
        ruleBookkeeping,
      ),
      f.mapping({ type: z.literal("dscp_marking"), dscp_mark: f.integer(0, 63) }, ruleBookkeeping),
    ],
    { error: "is not a supported rule: its type must be bandwidth_limit or dscp_marking" },
  ),
);

export const qosPolicySchema = once(() =>
  f.mapping(
    { ...f.identity, is_default: f.orDerived(f.boolean), rules: f.list(qosRuleSchema()).default([]) },
    { ...f.bookkeeping, ...f.readOnly("shared") },
  ),
);
