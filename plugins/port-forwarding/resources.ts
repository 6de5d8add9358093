import type { Resource } from "nucleon/internal";

/** DNAT from some ports of a floating IP to a guest's address. */
export interface PortForwarding extends Resource {
  floatingip_id: string;
  protocol: "tcp" | "udp";
  /** Always `first:last`. The internal range is as long as the external one, or one port. */
  external_port_range: string;
  internal_port_range: string;
  internal_port_id: string;
  internal_ip_address: string;
}

/** The two ends of a forwarding, as its fields' names start. */
export const SIDES = ["external", "internal"] as const;

/** As it may be written: one port in place of a range. */
export type WrittenForwarding = PortForwarding & { external_port?: number; internal_port?: number };

declare module "nucleon" {
  interface ResourceOf {
    port_forwardings: PortForwarding;
  }
}
