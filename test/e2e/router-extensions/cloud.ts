import { guest } from "../dvr/cloud.ts";
import { ROUTING, type Routing } from "../port-forwarding/cloud.ts";
import { exampleCloud } from "../support/lab.ts";

export const [OUTSIDE, SNAT, FLOATING] = ["203.0.113.1", "203.0.113.10", "203.0.113.20"];
/** The upstream router takes all of this for its link. The external subnet and the guests' are parts of it. */
export const ON_LINK = "2001:db8::/64";
export const [OUTSIDE6, WEB1_V6, WEB2_V6] = ["2001:db8::1", "2001:db8::1:10", "2001:db8::1:11"];

export const FTP = { protocol: "tcp", port: 21, helper: "ftp" };
export const TFTP = { protocol: "udp", port: 69, helper: "tftp" };
export const publish = (port_id: string) => ({ name: `to-${port_id}`, router_id: "edge", port_id });

/** The example cloud, in which the networks `web` and `public` have IPv6 of one address scope. web2 has a floating IP. */
export function scopedCloud(routing: Routing = "central", router: object = {}, ndp_proxies: object[] = []) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.address_scopes = [{ name: "global", ip_version: 6 }];
  cloud.subnetpools = [{ name: "link", prefixes: [ON_LINK], address_scope_id: "global" }];
  for (const [network_id, cidr] of Object.entries({ public: "2001:db8::/112", web: "2001:db8::1:0/112" })) {
    const gateway_ip = cidr.replace(/0?\/112/, "1");
    cloud.subnets.push({
      name: `${network_id}-v6`,
      network_id,
      cidr,
      gateway_ip,
      subnetpool_id: "link",
      enable_dhcp: false,
    });
  }
  cloud.ports = [guest("web1", "web", "n1", "10.0.1.10", WEB1_V6), guest("web2", "web", "n2", "10.0.1.11", WEB2_V6)];
  const [edge] = cloud.routers;
  Object.assign(edge, { distributed: routing !== "central", interfaces: ["web", "db"] }, router);
  edge.external_gateway_info.external_fixed_ips.push("2001:db8::10");
  return { ...cloud, ndp_proxies };
}
