import { branch, derived, type Host, indexBy, unique } from "nucleon/internal";
import type { Draft } from "./draft.ts";
import { type Row, resourceRow } from "./rows.ts";

const nameOf = derived((draft: Draft, endpoint: string) => draft.shared.peers?.nameOf(endpoint) ?? endpoint);

/** The name of the host behind a tunnel endpoint, which thereby joins the cloud. */
export function hostAt(draft: Draft, endpoint: string, rows: Row[]): string {
  rows.push({ kind: "endpoint", id: endpoint });
  return nameOf(draft, endpoint);
}

const idsOf = derived((draft: Draft, kind: "endpoint" | "noExternal") =>
  unique(draft.all(kind).map(({ id }) => id)).sort(),
);

export const hostRows = branch((draft: Draft): Row[] => {
  const { host, agents } = draft.context;
  const { peers, roles } = draft.shared;
  const hosts = indexBy(peers?.hosts(idsOf(draft, "endpoint")) ?? [], ({ id }) => id);
  const put = (name: string, fields: Pick<Host, "roles" | "agent_mode">): unknown =>
    hosts.set(name, { ...hosts.get(name), id: name, name, source: "server", ...fields });
  // Our server names every host's roles, this one's too, so that both ends of a tunnel agree on them.
  const told = draft.settings.server === "nucleon" ? roles.known.get() : undefined;
  put(host, { roles: told ? [] : (["dhcp", "l3"] as const).filter((role) => agents.includes(role)) });
  for (const [name, { roles, agent_mode }] of told ?? []) put(name, { roles, agent_mode });
  for (const name of idsOf(draft, "noExternal")) {
    const peer = name === host ? undefined : hosts.get(name);
    if (peer && peer.agent_mode !== "legacy") hosts.set(name, { ...peer, agent_mode: "dvr_no_external" });
  }
  return [...hosts.values()].map((one) => resourceRow("hosts", one));
});
