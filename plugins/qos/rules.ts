// The pure rules of QoS policies, for the file, the API and RPC alike.
import {
  type CloudReader,
  conflictFault,
  type Fault,
  fault,
  isGuestPort,
  labelOf,
  type Network,
  type Port,
} from "nucleon/internal";
import type { Direction, QosPolicy, QosRule, RuleOf, RuleType } from "./resources.ts";
import { MOST_RATE, RULE_TYPES } from "./rule-types.ts";

/** A policy's rule of a type, in a direction if the type has one. */
export const ruleOf = <T extends RuleType>(
  rules: readonly QosRule[],
  type: T,
  direction?: Direction | "any",
): RuleOf<T> | undefined =>
  rules.find((rule): rule is RuleOf<T> => rule.type === type && directionOf(rule) === direction);

const directionOf = (rule: QosRule): Direction | "any" | undefined =>
  "direction" in rule ? rule.direction : undefined;

/** "egress limit" */
export const purposeOf = (rule: QosRule): string =>
  [directionOf(rule)?.replace("any", "two-way"), RULE_TYPES[rule.type].noun].filter(Boolean).join(" ");

const defaultsOf = (cloud: CloudReader, project: string | undefined): QosPolicy[] =>
  cloud.where("qos_policies", "project_id", project).filter(({ is_default }) => is_default);

/** A network that names no policy gets its project's default, or else the default that has no project. */
export function withDefaultPolicy(network: Network, cloud: CloudReader): Network {
  if (network.qos_policy_id !== undefined) return network;
  const [policy] = [...defaultsOf(cloud, network.project_id), ...defaultsOf(cloud, undefined)];
  return { ...network, qos_policy_id: policy?.id ?? null };
}

/** Why a rule cannot stand beside the others of its policy, if it cannot. */
function contradictionOf(rule: QosRule, rules: readonly QosRule[]): string | undefined {
  if (rule.type === "minimum_packet_rate" && rule.direction !== "any" && ruleOf(rules, rule.type, "any"))
    return "is a minimum packet rate with a direction, beside one for any direction";
  if (rule.type !== "minimum_bandwidth") return undefined;
  const most = ruleOf(rules, "bandwidth_limit", rule.direction)?.max_kbps ?? MOST_RATE;
  return rule.min_kbps > most
    ? `guarantees ${rule.min_kbps} kbit/s, which is above the ${rule.direction} limit of ${most}`
    : undefined;
}

export function* contradictionFaults(rules: readonly QosRule[]): Iterable<Fault> {
  for (const [index, rule] of rules.entries()) {
    const message = contradictionOf(rule, rules);
    if (message) yield conflictFault(["rules", index], message, "Change one of the two.", "QoSRuleParameterConflict");
  }
}

export const redundancyFaults = (rules: readonly QosRule[]): Fault[] =>
  rules.flatMap((rule, index) =>
    rules.findIndex((other) => purposeOf(other) === purposeOf(rule)) < index
      ? conflictFault(["rules", index], `is a second ${purposeOf(rule)} in one policy`, "Keep one.", "QoSRulesConflict")
      : [],
  );

export function* policyFaults(policy: QosPolicy, cloud: CloudReader): Iterable<Fault> {
  const rival = policy.is_default && defaultsOf(cloud, policy.project_id).find(({ id }) => id !== policy.id);
  if (rival)
    yield conflictFault(
      ["is_default"],
      `${labelOf("qos_policies", rival)} is the default already`,
      "A project has one default policy.",
      "QoSPolicyDefaultAlreadyExists",
    );
  yield* redundancyFaults(policy.rules ?? []);
  // An update can get a contradiction past Neutron, and the policy's limits must hold all the same.
  if (policy.source !== "server") yield* contradictionFaults(policy.rules ?? []);
}

/** A service's port takes no policy of its own: it may stand on many nodes, or be no device at all. */
export const bindingFaults = ({ device_owner }: Pick<Port, "device_owner">): Fault[] =>
  isGuestPort({ device_owner })
    ? []
    : [
        fault(
          ["qos_policy_id"],
          `asks for QoS on a ${device_owner} port, which is not supported`,
          "Give the policy to the guests' ports, their network, a floating IP or the router's gateway.",
        ),
      ];
