import { field as f, once, type ResourceKind } from "nucleon/internal";
import type { ConntrackHelper } from "./resources.ts";
import { helperFaults } from "./rules.ts";
import { helperView } from "./view.ts";

const schema = () =>
  f.mapping(
    {
      ...f.identity,
      router_id: f.orDerived(f.reference),
      protocol: f.oneOf("tcp", "udp"),
      port: f.integer(1, 65535),
      helper: f.text,
    },
    f.bookkeeping,
  );

export const conntrackHelperKind = {
  collection: "conntrack_helpers",
  singular: "conntrack_helper",
  schema: once(schema),
  references: { router_id: { to: "routers", onDelete: "cascade" } },
  nested: { by: "router_id", as: "conntrack_helpers" },
  seed: ({ router_id, protocol, port }) => `${router_id}/${protocol}/${port}`,
  title: ({ helper, protocol, port }) => `${helper} on ${protocol}/${port}`,
  check: helperFaults,
  view: helperView,
  agentExtension: "conntrack_helper",
  api: async () => (await import("./api.ts")).api,
  wire: async () => (await import("./wire.ts")).wire,
} satisfies ResourceKind<ConntrackHelper>;
