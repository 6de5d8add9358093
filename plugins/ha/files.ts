// Where an HA router keeps its files. The paths are Neutron's, so that either agent can adopt the other's keepalived.
import { join } from "node:path";
import { type Node, type Router, readIfPresent } from "nucleon/internal";
import { haOptions } from "./options.ts";

export type HaState = "active" | "standby";

export const confsPathOf = (node: Node): string =>
  node.option(haOptions.confsPath) ?? join(node.context.statePath, "ha_confs");

export const folderOf = (node: Node, { id }: Pick<Router, "id">): string => join(confsPathOf(node), id);

/** The state that keepalived's last transition left on disk. It is cheap enough to poll. */
export const notifiedStateOf = (node: Node, router: Pick<Router, "id">): HaState =>
  readIfPresent(join(folderOf(node, router), "state")) === "primary" ? "active" : "standby";
