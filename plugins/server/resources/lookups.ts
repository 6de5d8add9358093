import { sql } from "kysely";
import type { Lookup } from "../api/types.ts";
import type { Table } from "../storage/tables.ts";

// The visibility of the core's resources. They refer to each other through these, and so need not import each other.

const lookup = <T extends Table>(
  table: T,
  singular: string,
  missing: string,
  alsoVisible?: Lookup["alsoVisible"],
): Lookup<T> => ({
  table,
  singular,
  missing,
  alsoVisible,
});

export const NETWORK = lookup("networks", "network", "NetworkNotFound", () => sql`(shared or "router:external")`);
export const SUBNET = lookup(
  "subnets",
  "subnet",
  "SubnetNotFound",
  ({ caller }) => sql`network_id in (select id from networks where shared or project_id = ${caller.project_id})`,
);
export const PORT = lookup(
  "ports",
  "port",
  "PortNotFound",
  ({ caller }) => sql`network_id in (select id from networks where project_id = ${caller.project_id})`,
);
export const ROUTER = lookup("routers", "router", "RouterNotFound");
export const FLOATING_IP = lookup("floatingips", "floatingip", "FloatingIPNotFound");
export const AGENT = lookup("agents", "agent", "AgentNotFound", "never");
