import { field as f, once, type ResourceKind } from "nucleon/internal";
import type { NdpProxy } from "./resources.ts";
import { completeProxy, proxyFaults, routerFaults } from "./rules.ts";
import { proxyView } from "./view.ts";

export const ndpProxyKind = {
  collection: "ndp_proxies",
  singular: "ndp_proxy",
  schema: once(() =>
    f.mapping(
      { ...f.identity, router_id: f.reference, port_id: f.reference, ip_address: f.orDerived(f.ip) },
      f.bookkeeping,
    ),
  ),
  references: {
    port_id: { to: "ports", onDelete: "cascade" },
    router_id: { to: "routers", onDelete: "cascade" },
  },
  seed: ({ router_id, ip_address }) => `${router_id}/${ip_address}`,
  title: ({ ip_address = "" }) => ip_address,
  complete: completeProxy,
  check: proxyFaults,
  extensions: {
    routers: {
      fields: () => ({ enable_ndp_proxy: f.orDerived(f.boolean) }),
      complete: (router) => ({ ...router, enable_ndp_proxy: router.enable_ndp_proxy || undefined }),
      check: routerFaults,
    },
  },
  view: proxyView,
  agentExtension: "ndp_proxy",
  api: async () => (await import("./api.ts")).api,
  wire: async () => (await import("./wire.ts")).wire,
} satisfies ResourceKind<NdpProxy>;
