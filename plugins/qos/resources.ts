import type { Resource } from "nucleon/internal";

/** As the guest sees it: `egress` is what it sends. */
export type Direction = "ingress" | "egress";

export type QosRule =
  | { type: "bandwidth_limit"; direction: Direction; max_kbps: number; max_burst_kbps: number }
  | { type: "packet_rate_limit"; direction: Direction; max_kpps: number; max_burst_kpps: number }
  | { type: "minimum_bandwidth"; direction: Direction; min_kbps: number }
  | { type: "minimum_packet_rate"; direction: Direction | "any"; min_kpps: number }
  | { type: "dscp_marking"; dscp_mark: number };

export type RuleType = QosRule["type"];
export type RuleOf<T extends RuleType> = Extract<QosRule, { type: T }>;

export interface QosPolicy extends Resource {
  /** Stored only when true. */
  is_default?: boolean;
  rules: QosRule[];
}

declare module "nucleon" {
  interface ResourceOf {
    qos_policies: QosPolicy;
  }
  interface Network {
    qos_policy_id?: string | null;
  }
  interface Port {
    qos_policy_id?: string | null;
  }
  interface Router {
    /** The policy of its gateway's address. */
    qos_policy_id?: string | null;
  }
}

declare module "nucleon/internal" {
  interface FloatingIp {
    qos_policy_id?: string | null;
  }
}
