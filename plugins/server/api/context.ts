import type { Config } from "nucleon/internal";
import type { Role } from "../storage/tables.ts";
import type { Transaction } from "../storage/transaction.ts";
import { forbidden } from "./errors.ts";

export interface Caller {
  project_id: string;
  role: Role;
}

/** The server itself, and its agents. */
export const SYSTEM: Caller = { project_id: "", role: "admin" };

/** One request, within its transaction. */
export interface Context {
  db: Transaction;
  caller: Caller;
  config: Config;
}

export const isAdmin = ({ caller }: Context): boolean => caller.role === "admin";

export const owns = (context: Context, row: object): boolean =>
  isAdmin(context) || ("project_id" in row && row.project_id === context.caller.project_id);

export function requireAdmin(context: Context, action: string): void {
  if (!isAdmin(context)) throw forbidden(`Only an admin may ${action}.`);
}
