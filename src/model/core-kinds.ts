// The core's own kinds. They share addresses and derive ports, so `resolve` has code for each.
import type { ResourceKind } from "./kind.ts";
import * as topology from "./schema/topology.ts";

const network = { to: "networks", onDelete: "refuse" } as const;

export const CORE_KINDS: readonly ResourceKind[] = [
  { collection: "hosts", singular: "host", schema: topology.hostSchema },
  { collection: "networks", singular: "network", schema: topology.networkSchema },
  { collection: "segments", singular: "segment", schema: topology.segmentSchema, references: { network_id: network } },
  {
    collection: "subnets",
    singular: "subnet",
    schema: topology.subnetSchema,
    references: { network_id: network, segment_id: { to: "segments", onDelete: "refuse" } },
  },
  { collection: "routers", singular: "router", schema: topology.routerSchema },
  { collection: "ports", singular: "port", schema: topology.portSchema, references: { network_id: network } },
  {
    collection: "floatingips",
    singular: "floatingip",
    schema: topology.floatingIpSchema,
    references: { floating_network_id: network, port_id: { to: "ports", onDelete: "refuse" } },
  },
];
