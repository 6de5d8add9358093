import { type Collection, carriersOf, type Node, nameOf, type ResourceView } from "nucleon/internal";
import { haStateHook } from "./instances.ts";

function nameIn(node: Node, collection: Collection, id: string | null | undefined): string | undefined {
  const resource = node.lookup(collection, id);
  return resource && nameOf(resource);
}

export const routerView: ResourceView<"routers"> = {
  collection: "routers",
  noun: "router",
  example: "edge",
  columns: {
    name: nameOf,
    interfaces: (router, node) => node.interfacesOf(router).flatMap((port) => node.cidrsOf(port)),
    gateway: ({ external_gateway_info: info }) => info?.external_fixed_ips.map(({ ip_address }) => ip_address),
    snat: ({ external_gateway_info: info }) => info && (info.enable_snat ? "yes" : "no"),
    kind: ({ distributed }) => (distributed ? "distributed" : "central"),
    host: carriersOf,
    ha: (router, node) => (router.ha ? (haStateHook.ask(node, router)[0] ?? "yes") : undefined),
    source: ({ source }) => source,
  },
  more: (router, node) => ({
    ha: router.ha ?? false,
    ha_state: haStateHook.ask(node, router)[0] ?? null,
    status: router.admin_state_up ? "ACTIVE" : "DOWN",
  }),
};

export const floatingIpView: ResourceView<"floatingips"> = {
  collection: "floatingips",
  noun: "floating IP",
  example: "203.0.113.20",
  columns: {
    address: ({ floating_ip_address }) => floating_ip_address,
    network: ({ floating_network_id }, node) => nameIn(node, "networks", floating_network_id),
    port: ({ port_id }, node) => nameIn(node, "ports", port_id),
    "fixed address": ({ fixed_ip_address }) => fixed_ip_address,
    router: ({ router_id }, node) => nameIn(node, "routers", router_id),
    source: ({ source }) => source,
  },
  more: ({ router_id }) => ({ status: router_id ? "ACTIVE" : "DOWN" }),
};
