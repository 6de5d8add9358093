import { setTimeout as sleep } from "node:timers/promises";
import { expect, vi } from "vitest";
import { guest } from "../dvr/cloud.ts";
import { forwarding, ROUTING, type Routing } from "../port-forwarding/cloud.ts";
import { exampleCloud, type Lab, type Machine, waitFor } from "../support/lab.ts";

export const [OUTSIDE, SNAT, FLOATING, SHARED] = ["1", "10", "20", "21"].map((last) => `203.0.113.${last}`);
export const GATEWAYS = ["n1", "n2"];

/**
 * Two gateways with a guest each, and a compute node with the rest. That has no external access, so floating IPs too
 * pass the active gateway under every kind of routing.
 */
export function haCloud(routing: Routing, ha = true) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.hosts[1].roles = ["dhcp", "l3"];
  const config = routing === "central" ? {} : { DEFAULT: { agent_mode: "dvr_no_external" } };
  cloud.hosts.push({ name: "n3", local_ip: "198.51.100.13", uplinks: { "br-ex": "eth-ex" }, config });
  cloud.ports = [
    guest("web", "web", "n3", "10.0.1.10"),
    guest("db", "db", "n3", "10.0.2.10"),
    guest("on-n1", "db", "n1", "10.0.2.11"),
    guest("on-n2", "db", "n2", "10.0.2.12"),
  ];
  cloud.subnets.push(
    { name: "public-v6", network_id: "public", cidr: "2001:db8:ff::/64", enable_dhcp: false },
    { name: "web-v6", network_id: "web", cidr: "2001:db8:1::/64", ipv6_ra_mode: "slaac", ipv6_address_mode: "slaac" },
  );
  const [edge] = cloud.routers;
  Object.assign(edge, { ha, host: "n1", distributed: routing !== "central", interfaces: ["web", "db"] });
  edge.external_gateway_info.external_fixed_ips.push("2001:db8:ff::10");
  cloud.floatingips = [
    { floating_ip_address: FLOATING, floating_network_id: "public", port_id: "web" },
    { floating_ip_address: SHARED, floating_network_id: "public", port_forwardings: [forwarding("tcp", 81, "db", 80)] },
  ];
  return cloud;
}

/** Whether any namespace of the node holds the address. */
export const holds = async (node: Machine, ip = SNAT): Promise<boolean> =>
  node.info.pid !== null && (await node.run("ip -all netns exec ip -4 -o address")).includes(` ${ip}/`);

export async function holders(lab: Lab, ip = SNAT): Promise<string[]> {
  const held = await Promise.all(lab.nodes.map((node) => holds(node, ip)));
  return lab.nodes.filter((_, at) => held[at]).map(({ name }) => name);
}

/** Waits until these hosts alone answer for the router. */
export async function activeOn(lab: Lab, ...hosts: string[]): Promise<void> {
  await vi.waitFor(async () => expect(await holders(lab)).toEqual(hosts), { timeout: 30_000, interval: 100 });
}

/** Several failovers' time. */
const WATCH_MS = 3000;

export async function staysOn(lab: Lab, host: string): Promise<void> {
  for (const end = Date.now() + WATCH_MS; Date.now() < end; await sleep(200))
    expect(await holders(lab)).toEqual([host]);
}

/** Waits until the host could take over: it sees its peers, has nothing against running, and has the connections. */
export async function standsBy(node: Machine, connections = 0): Promise<void> {
  await waitFor(async () => {
    const { peers, routers } = await node.tryNucleon("status");
    const [{ ha_state, gives_way }] = routers;
    return peers.every(({ state }) => state === "up") && ha_state === "standby" && gives_way.length === 0;
  }, `${node.name} to stand by`);
  const copied = async () => (await node.run("ip -all netns exec conntrack -L -p tcp")).match(/ESTABLISHED/g) ?? [];
  await waitFor(async () => (await copied()).length >= connections, `${node.name} to have the connections`);
}
