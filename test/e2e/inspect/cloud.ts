import { guest } from "../dvr/cloud.ts";
import { exampleCloud, type Lab } from "../support/lab.ts";

export const ROUTING = {
  central: {},
  DVR: { enable_distributed_routing: true },
  vpc: { enable_distributed_routing: true, pipeline: "vpc" },
  "vpc v2": { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true },
};

const rule = (name: string, direction: string, protocol: string, port: number, more: object = {}) => ({
  name,
  direction,
  protocol,
  port_range_min: port,
  port_range_max: port,
  ...more,
});

/** The example cloud with security groups, IPv6, and a guest on a VLAN whose filter keeps no state. */
export function cloudWith(routing: keyof typeof ROUTING, firewall_driver: string) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.config.securitygroup = { firewall_driver };
  cloud.networks.push({ name: "lan", "provider:physical_network": "physnet1", "provider:segmentation_id": 300 });
  cloud.subnets.push(
    { name: "lan-v4", network_id: "lan", cidr: "10.0.3.0/24" },
    { name: "web-v6", network_id: "web", cidr: "2001:db8:1::/64", enable_dhcp: false },
    { name: "db-v6", network_id: "db", cidr: "2001:db8:2::/64", enable_dhcp: false },
  );
  for (const port of cloud.ports) {
    const [, , subnet, last] = port.fixed_ips[0].ip_address.split(".");
    port.fixed_ips.push(`2001:db8:${subnet}::${last}`);
  }
  cloud.ports.push(guest("lan1", "lan", "n2", "10.0.3.10"));
  for (const port of cloud.ports) port.security_groups = [port.network_id];

  Object.assign(cloud.routers[0], { distributed: routing !== "central", interfaces: ["web", "db", "lan"] });
  const ipv6 = { ethertype: "IPv6" };
  cloud.security_groups = Object.entries({
    web: [
      rule("http", "ingress", "tcp", 80, { remote_ip_prefix: "203.0.113.0/24" }),
      rule("http6", "ingress", "tcp", 80, ipv6),
      rule("browse", "egress", "tcp", 80),
      { name: "inside", direction: "egress", remote_ip_prefix: "10.0.0.0/8" },
      { name: "inside6", direction: "egress", ...ipv6 },
    ],
    db: [
      rule("postgres", "ingress", "tcp", 5432, { remote_group_id: "web" }),
      rule("postgres6", "ingress", "tcp", 5432, { remote_group_id: "web", ...ipv6 }),
      rule("syslog", "ingress", "udp", 514),
      { name: "ping", direction: "ingress", protocol: "icmp", remote_ip_prefix: "10.0.1.10/32" },
    ],
    lan: [
      { name: "lan-in", direction: "ingress" },
      { name: "lan-out", direction: "egress", protocol: "icmp" },
    ],
  }).map(([name, security_group_rules]) => ({ name, stateful: name !== "lan", security_group_rules }));
  return cloud;
}

/** A trace on one node, and on each that it then sends the user to. */
export async function traceFrom(lab: Lab, node: string, words: string) {
  const traces = [await lab.on(node).nucleon(`trace ${words}`)];
  for (let { next } = traces[0]; next && traces.length < 6; { next } = traces.at(-1))
    traces.push(await lab.on(next.host).nucleon(next.command.slice(1)));
  const steps = traces.flatMap((one) => one.steps);
  const told = (kind: string) => steps.filter((step) => step.kind === kind).map(({ text }) => text);
  return { ...traces.at(-1), traces, steps, told };
}
