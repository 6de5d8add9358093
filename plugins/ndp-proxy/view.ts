import { descriptionFlag, idFlag, type KindView, nameOf } from "nucleon/internal";
import type { NdpProxy } from "./resources.ts";

export const proxyView: KindView<NdpProxy> = {
  topic: "l3:ndp-proxy",
  noun: "NDP proxy",
  example: "www",
  columns: {
    name: (proxy) => nameOf(proxy),
    address: ({ ip_address }) => ip_address,
    router: ({ router_id }, node) => nameOf(node.get("routers", router_id)),
    port: ({ port_id }, node) => nameOf(node.get("ports", port_id)),
    source: ({ source }) => source,
  },
  add: {
    summary: "Publish a guest's IPv6 address on its router's external network.",
    examples: ["www --router edge --port web1", "www --router edge --port web1 --ip 2001:db8::1:10"],
    flags: {
      router_id: { name: "router", summary: "A router with enable_ndp_proxy.", helpValue: "NAME" },
      port_id: { name: "port", summary: "The guest's port.", helpValue: "NAME" },
      ip_address: {
        name: "ip",
        summary: "Which of the port's IPv6 addresses; by default the first behind the router.",
        helpValue: "IP",
        follows: "port_id",
      },
      description: descriptionFlag,
      id: idFlag,
    },
  },
};
