import type { Feature } from "nucleon/internal";
import { renderMigrations } from "./render.ts";
import { Table } from "./resumed.ts";

export { resumedPorts } from "./resumed.ts";

export const features: Feature[] = [
  { name: "migration", agent: "ovs", tables: (node) => [[node.integrationBridge, Table]], render: renderMigrations },
];
