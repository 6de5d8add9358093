// Where an HA router keeps its files. The paths are Neutron's, so that either agent can adopt the other's keepalived.
import { join } from "node:path";
import { type Node, type Router, readIfPresent } from "nucleon/internal";
import { haOptions } from "./options.ts";

export type HaState = "active" | "standby";

export const confsPathOf = (node: Node): string =>
  node.option(haOptions.confsPath) ?? join(node.context.statePath, "ha_confs");

export const folderOf = (node: Node, { id }: Pick<Router, "id">): string => join(confsPathOf(node), id);

export const pidFileOf = (node: Node, router: Pick<Router, "id">): string => `${folderOf(node, router)}.pid.keepalived`;

/** The link monitor writes it during a drain, and keepalived tracks it. */
export const leavingFileOf = (node: Node, router: Pick<Router, "id">): string =>
  join(folderOf(node, router), "leaving");

function isRunning(node: Node, router: Pick<Router, "id">): boolean {
  const pid = Number(readIfPresent(pidFileOf(node, router)));
  return readIfPresent(`/proc/${pid}/cmdline`)?.includes(`${folderOf(node, router)}/`) ?? false;
}

/** A keepalived that stops in good order removes its pid file. */
export const hasDied = (node: Node, router: Pick<Router, "id">): boolean =>
  Boolean(readIfPresent(pidFileOf(node, router))) && !isRunning(node, router);

/** The state that keepalived's last transition left on disk, if keepalived still runs. It is cheap enough to poll. */
export const notifiedStateOf = (node: Node, router: Pick<Router, "id">): HaState =>
  readIfPresent(join(folderOf(node, router), "state")) === "primary" && isRunning(node, router) ? "active" : "standby";
