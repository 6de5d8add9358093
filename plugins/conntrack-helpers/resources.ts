import type { Resource } from "nucleon/internal";

/** Has one of the kernel's helpers read a router's connections to a port, and let in the related ones that they name. */
export interface ConntrackHelper extends Resource {
  router_id: string;
  protocol: "tcp" | "udp";
  port: number;
  helper: string;
}

declare module "nucleon" {
  interface ResourceOf {
    conntrack_helpers: ConntrackHelper;
  }
}
