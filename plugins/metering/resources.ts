import type { Resource } from "nucleon/internal";

export interface MeteringLabel extends Resource {
  shared: boolean;
}

export interface MeteringLabelRule extends Resource {
  metering_label_id: string;
  direction: "ingress" | "egress";
  source_ip_prefix: string | null;
  destination_ip_prefix: string | null;
  remote_ip_prefix: string | null;
  excluded: boolean;
}

declare module "nucleon" {
  interface ResourceOf {
    metering_labels: MeteringLabel;
    metering_label_rules: MeteringLabelRule;
  }
}
