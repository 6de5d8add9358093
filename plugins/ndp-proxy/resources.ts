import type { Resource } from "nucleon/internal";

/** Publishes a guest's IPv6 address: its router answers neighbour solicitations for it on the external network. */
export interface NdpProxy extends Resource {
  router_id: string;
  port_id: string;
  ip_address: string;
}

declare module "nucleon" {
  interface ResourceOf {
    ndp_proxies: NdpProxy;
  }

  interface Router {
    /** Its NDP proxies work, and their addresses are the only ones that the outside reaches by IPv6. */
    enable_ndp_proxy?: boolean;
  }
}
