import type { Host } from "nucleon/internal";
import type { CloudBuilder } from "./builder.ts";

/** The name of the host behind a tunnel endpoint, which thereby joins the cloud. */
export function hostAt(cloud: CloudBuilder, endpoint: string): string {
  cloud.endpoints.add(endpoint);
  return cloud.shared.peers?.nameOf(endpoint) ?? endpoint;
}

export function addHosts(cloud: CloudBuilder): void {
  const { host, agents } = cloud.context;
  const { hosts } = cloud.tables;
  const { peers, roles, serverKind } = cloud.shared;
  const put = (name: string, fields: Pick<Host, "roles" | "agent_mode">): void =>
    cloud.add("hosts", [{ ...hosts.get(name), id: name, name, source: "server", ...fields }]);
  cloud.add("hosts", peers?.hosts(cloud.endpoints) ?? []);
  // Our server names every host's roles, this one's too, so that both ends of a tunnel agree on them.
  const told = serverKind === "nucleon" ? roles.known : undefined;
  put(host, { roles: told ? [] : (["dhcp", "l3"] as const).filter((role) => agents.includes(role)) });
  for (const [name, { roles, agent_mode }] of told ?? []) put(name, { roles, agent_mode });
  for (const name of cloud.noExternalHosts) {
    const peer = name === host ? undefined : hosts.get(name);
    if (peer && peer.agent_mode !== "legacy") hosts.set(name, { ...peer, agent_mode: "dvr_no_external" });
  }
}
