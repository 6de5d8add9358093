// The types of rule, declared once for the file, the API and RPC.
import { field as f, once } from "nucleon/internal";
import type { RuleType } from "./resources.ts";

export const MOST_RATE = 2 ** 31 - 1;
export const MOST_DSCP = 63;
export const DIRECTIONS = ["egress", "ingress"] as const;

/** What a person calls each type, and the class of its versioned object. */
export const RULE_TYPES: Readonly<Record<RuleType, { noun: string; object: string }>> = {
  bandwidth_limit: { noun: "limit", object: "QosBandwidthLimitRule" },
  packet_rate_limit: { noun: "packet rate limit", object: "QosPacketRateLimitRule" },
  minimum_bandwidth: { noun: "minimum bandwidth", object: "QosMinimumBandwidthRule" },
  minimum_packet_rate: { noun: "minimum packet rate", object: "QosMinimumPacketRateRule" },
  dscp_marking: { noun: "DSCP mark", object: "QosDscpMarkingRule" },
};

export const ruleTypes = Object.keys(RULE_TYPES) as RuleType[];

/** Each type's fields, with Neutron's defaults. */
export const ruleFields = once(() => {
  const rate = f.integer(0, MOST_RATE);
  const direction = f.oneOf(...DIRECTIONS).default("egress");
  return {
    bandwidth_limit: { direction, max_kbps: rate, max_burst_kbps: rate.default(0) },
    packet_rate_limit: { direction, max_kpps: rate, max_burst_kpps: rate.default(0) },
    minimum_bandwidth: { direction, min_kbps: rate },
    minimum_packet_rate: { direction: f.oneOf(...DIRECTIONS, "any").default("egress"), min_kpps: rate },
    dscp_marking: { dscp_mark: f.integer(0, MOST_DSCP) },
  };
});
