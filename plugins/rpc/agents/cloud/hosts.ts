import type { CloudBuilder } from "./builder.ts";

/** The name of the host behind a tunnel endpoint, which thereby joins the cloud. */
export function hostAt(cloud: CloudBuilder, endpoint: string): string {
  cloud.endpoints.add(endpoint);
  return cloud.shared.peers?.nameOf(endpoint) ?? endpoint;
}

export function addHosts(cloud: CloudBuilder): void {
  const { host, agents } = cloud.context;
  const { hosts } = cloud.tables;
  cloud.add("hosts", cloud.shared.peers?.hosts(cloud.endpoints) ?? []);
  const roles = (["dhcp", "l3"] as const).filter((role) => agents.includes(role));
  hosts.set(host, { ...hosts.get(host), id: host, name: host, source: "server", roles });
  for (const name of cloud.noExternalHosts) {
    const peer = name === host ? undefined : hosts.get(name);
    if (peer) hosts.set(name, { ...peer, agent_mode: "dvr_no_external" });
  }
}
