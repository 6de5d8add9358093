import { type KindView, nameOf } from "nucleon/internal";
import type { ConntrackHelper } from "./resources.ts";

export const helperView: KindView<ConntrackHelper> = {
  topic: "l3:helper",
  noun: "conntrack helper",
  example: "edge --protocol tcp --port 21",
  columns: {
    router: ({ router_id }, node) => nameOf(node.get("routers", router_id)),
    protocol: ({ protocol }) => protocol,
    port: ({ port }) => port,
    helper: ({ helper }) => helper,
    source: ({ source }) => source,
  },
  add: {
    summary: "Give a router's connections to a port a conntrack helper, or another one.",
    examples: ["edge --protocol tcp --port 21 --helper ftp", "edge --protocol udp --port 69 --helper tftp"],
    argument: { field: "router_id", name: "router", description: "The router's name or id." },
    flags: {
      protocol: { summary: "TCP or UDP.", helpValue: "tcp|udp", key: true },
      port: { summary: "The destination port of the connections to help.", helpValue: "PORT", key: true },
      helper: { summary: "The helper, such as ftp, sip or tftp.", helpValue: "NAME" },
    },
  },
};
