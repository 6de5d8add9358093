import type { Resource } from "nucleon/internal";

export type QosRule =
  | { type: "bandwidth_limit"; direction: "ingress" | "egress"; max_kbps: number; max_burst_kbps: number }
  | { type: "dscp_marking"; dscp_mark: number };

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
}
