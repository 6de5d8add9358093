import { familyOf } from "../../addresses/ip.ts";
import { protocolNumber } from "../protocols.ts";
import type { Resource, SecurityGroupRule } from "../resources.ts";
import { type Fault, fault } from "./fault.ts";

/** `protocol` is in its one spelling. */
type Fields = Omit<SecurityGroupRule, keyof Resource | "security_group_id">;

const WITH_PORTS = ["tcp", "udp", "sctp", "dccp", "udplite"];
const REMOTES = ["remote_ip_prefix", "remote_group_id", "remote_address_group_id"] as const;
const EXTENSION_HEADERS = ["ipv6-route", "ipv6-frag", "ipv6-opts", "ah"];

/** Why no firewall driver can match a rule's protocol. */
export function unmatchableProtocol({ protocol, ethertype }: Fields): [message: string, hint: string] | undefined {
  if (protocol === null) return undefined;
  if (protocolNumber(protocol) === 0)
    return ["protocol 0 cannot be matched on its own", "Leave the protocol out to allow all of them."];
  if (ethertype === "IPv6" && EXTENSION_HEADERS.includes(protocol))
    return [
      `${protocol} is an IPv6 extension header, and filters see only the protocol behind it`,
      "Allow the protocol that follows the header.",
    ];
  return undefined;
}

function* rangeFaults({ protocol, port_range_min: min, port_range_max: max }: Fields): Iterable<Fault> {
  const found = (code: string, message: string, hint: string): Fault =>
    fault([min === null ? "port_range_max" : "port_range_min"], message, hint, `SecurityGroup${code}`);
  if (min === null && max === null) return;
  if (protocol === "icmp" || protocol === "ipv6-icmp") {
    if (Math.max(min ?? 0, max ?? 0) > 255)
      yield found(
        "InvalidIcmpValue",
        "ICMP types and codes end at 255",
        "port_range_min is the type, and port_range_max the code.",
      );
    else if (min === null)
      yield found("MissingIcmpType", "an ICMP code needs a type", "Give the type as port_range_min.");
  } else if (!WITH_PORTS.includes(protocol ?? ""))
    yield found(
      protocol === null ? "ProtocolRequiredWithPorts" : "InvalidProtocolForPort",
      `${protocol ?? "a rule for any protocol"} has no ports`,
      "Remove the range, or use tcp, udp or sctp.",
    );
  else if (min === null || max === null)
    yield found(
      (min ?? max) === 0 ? "InvalidPortValue" : "InvalidPortRange",
      "is only one end of a range of ports",
      "Give port_range_min and port_range_max; for one port, the same number twice.",
    );
  else if (min === 0 || min > max)
    yield found(
      min === 0 || max === 0 ? "InvalidPortValue" : "InvalidPortRange",
      `${min} to ${max} is not a range of ports`,
      "Give both ends, from 1 to 65535, the lower first.",
    );
}

function* remoteFaults(rule: Fields): Iterable<Fault> {
  const { remote_ip_prefix: prefix, ethertype } = rule;
  const [first, second] = REMOTES.filter((field) => rule[field] !== null);
  if (second)
    yield fault(
      [second],
      `contradicts ${first}`,
      "A rule has one remote; write two rules.",
      "SecurityGroupMultipleRemoteEntites",
    );
  if (prefix && `IPv${familyOf(prefix)}` !== ethertype)
    yield fault(
      ["remote_ip_prefix"],
      `${prefix} is not ${ethertype}`,
      `Set ethertype to IPv${familyOf(prefix)}.`,
      "SecurityGroupRuleParameterConflict",
    );
}

function* protocolFaults(rule: Fields): Iterable<Fault> {
  const obstacle = unmatchableProtocol(rule);
  if (obstacle) yield fault(["protocol"], ...obstacle, "SecurityGroupRuleInvalidProtocol");
  if (rule.protocol === "ipv6-icmp" && rule.ethertype === "IPv4")
    yield fault(
      ["protocol"],
      "ipv6-icmp does not exist in IPv4",
      "Set ethertype to IPv6.",
      "SecurityGroupEthertypeConflictWithProtocol",
    );
}

export const ruleFaults = (rule: Fields): Fault[] => [
  ...protocolFaults(rule),
  ...rangeFaults(rule),
  ...remoteFaults(rule),
];
