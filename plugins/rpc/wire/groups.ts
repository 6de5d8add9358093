import { deriveId, field as f, parseProtocol, unique } from "nucleon/internal";
import * as z from "zod";
import type { SecurityGroupRule } from "../../firewall/index.ts";
import { or, readable } from "./fields.ts";

/** `mac` is given for an allowed address pair. */
export interface Member {
  cidr: string;
  mac?: string;
}

export interface KnownGroup {
  /** Every rule and member could be read. */
  isComplete: boolean;
  /** Unknown for a group without rules, since the reply has it only in each rule. */
  stateful: boolean | undefined;
  rules: SecurityGroupRule[];
  /** The addresses behind each group and address group that the rules name. */
  remotes: Map<string, Member[]>;
}

const port = f.orNull(f.integer(0, 65535));

const ruleSchema = z.object({
  direction: f.oneOf("ingress", "egress"),
  ethertype: f.oneOf("IPv4", "IPv6"),
  stateful: or(f.boolean, true),
  protocol: z.preprocess((name) => (name === "ip" ? null : name), f.orNull(f.scalar("a protocol", parseProtocol))),
  port_range_min: port,
  port_range_max: port,
  source_ip_prefix: f.orNull(f.prefix),
  dest_ip_prefix: f.orNull(f.prefix),
  remote_group_id: f.orNull(f.id),
  remote_address_group_id: f.orNull(f.id),
});

function ruleOf(groupId: string, body: z.output<typeof ruleSchema>): SecurityGroupRule {
  const { stateful: _, source_ip_prefix, dest_ip_prefix, protocol, ...rest } = body;
  const fields = {
    ...rest,
    security_group_id: groupId,
    protocol: protocol === "icmp" && rest.ethertype === "IPv6" ? "ipv6-icmp" : protocol,
    remote_ip_prefix: source_ip_prefix ?? dest_ip_prefix,
  };
  // Derive an id, since this call gives rules without theirs.
  return { id: deriveId("security_group_rules", JSON.stringify(fields)), name: "", source: "server", ...fields };
}

/** An address, alone or paired with a MAC. */
const member = z
  .preprocess((entry) => (Array.isArray(entry) ? entry : [entry, null]), z.tuple([f.prefix, or(f.mac, undefined)]))
  .transform(([cidr, mac]): Member => ({ cidr, mac }));

/** The answer to `security_group_info_for_devices`, by group. */
export const groupsSchema = z
  .object({
    security_groups: z.record(f.id as z.ZodType<string, string>, readable(ruleSchema)),
    sg_member_ips: z.record(z.string(), z.record(z.string(), readable(member))),
  })
  .transform(({ security_groups, sg_member_ips }) => {
    const groups = new Map<string, KnownGroup>();
    const listsOf = (remote: string) => Object.values(sg_member_ips[remote] ?? {});
    // Dropping an unreadable rule or member fails closed, since rules only allow.
    for (const [id, { items: bodies, isComplete }] of Object.entries(security_groups)) {
      const remotes = unique(bodies.flatMap((rule) => rule.remote_group_id ?? rule.remote_address_group_id ?? []));
      groups.set(id, {
        isComplete: isComplete && remotes.flatMap(listsOf).every((list) => list.isComplete),
        stateful: bodies[0]?.stateful,
        rules: bodies.map((body) => ruleOf(id, body)),
        remotes: new Map(remotes.map((remote) => [remote, listsOf(remote).flatMap(({ items }) => items)])),
      });
    }
    return groups;
  });
