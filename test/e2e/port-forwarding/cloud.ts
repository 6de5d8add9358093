import { guest } from "../dvr/cloud.ts";
import { exampleCloud } from "../support/lab.ts";

export const ROUTING = {
  central: {},
  distributed: { enable_distributed_routing: true },
  vpc: { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true },
};
export type Routing = keyof typeof ROUTING;
export const ROUTINGS = Object.keys(ROUTING) as Routing[];

/** The floating IP with the forwardings. */
export const SHARED = "203.0.113.21";

export const forwarding = (protocol: string, external: number | string, port: string, internal: number | string) => ({
  protocol,
  [typeof external === "number" ? "external_port" : "external_port_range"]: external,
  internal_port_id: port,
  [typeof internal === "number" ? "internal_port" : "internal_port_range"]: internal,
});

/** The example cloud with db2 on a third node. The gateway is on n1, and web2 has a floating IP of its own. */
export function forwardingCloud(routing: Routing, port_forwardings: object[]) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.routers[0].distributed = routing !== "central";
  cloud.hosts.push({ name: "n3", local_ip: "198.51.100.13", uplinks: { "br-ex": "eth-ex" } });
  cloud.ports.push(guest("db2", "db", "n3", "10.0.2.11"));
  cloud.floatingips.push({ floating_ip_address: SHARED, floating_network_id: "public", port_forwardings });
  return cloud;
}
