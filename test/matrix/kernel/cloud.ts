import { guest, named } from "../../e2e/dvr/cloud.ts";
import { forwarding, ROUTING, type Routing, SHARED } from "../../e2e/port-forwarding/cloud.ts";
import { exampleCloud } from "../../e2e/support/lab.ts";

/** The example cloud, with IPv6 and one more guest, which has no port security. */
export function openCloud(routing: Routing = "central") {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.routers[0].distributed = routing !== "central";
  for (const [network_id, number] of Object.entries({ web: 1, db: 2 })) {
    cloud.subnets.push({ name: `${network_id}-v6`, network_id, cidr: `2001:db8:${number}::/64`, enable_dhcp: false });
    cloud.routers[0].interfaces.push(`${network_id}-v6`);
  }
  named(cloud.ports, "web1").fixed_ips = ["10.0.1.10", "2001:db8:1::10"];
  named(cloud.ports, "db1").fixed_ips = ["10.0.2.10", "2001:db8:2::10"];
  cloud.ports.push({ ...guest("db2", "db", "n1", "10.0.2.11", "2001:db8:2::11"), port_security_enabled: false });
  return cloud;
}

const inBothVersions = (rule: object) => ["IPv4", "IPv6"].map((ethertype) => ({ ethertype, ...rule }));
const ingress = (name: string, port: number, remote: object) =>
  inBothVersions({ direction: "ingress", protocol: "tcp", port_range_min: port, port_range_max: port, ...remote }).map(
    (rule) => ({ name: `${name}-${rule.ethertype}`, ...rule }),
  );

/**
 * Web guests may send anything and serve TCP port 80 and UDP port 5000, web2 also by port forwarding.
 * Database guests serve port 5432 to them, and start nothing.
 */
export function filteredCloud(routing: Routing, { database = true } = {}) {
  const cloud = openCloud(routing);
  cloud.security_groups = [
    {
      name: "web",
      security_group_rules: [
        ...inBothVersions({ direction: "egress" }),
        ...ingress("http", 80, {}),
        ...ingress("echo", 5000, { protocol: "udp" }),
      ],
    },
    { name: "db", security_group_rules: database ? ingress("sql", 5432, { remote_group_id: "web" }) : [] },
  ];
  const port_forwardings = [forwarding("tcp", "8079:8080", "web2", "79:80"), forwarding("udp", 7, "web2", 5000)];
  cloud.floatingips.push({ floating_ip_address: SHARED, floating_network_id: "public", port_forwardings });
  for (const port of cloud.ports)
    Object.assign(port, { port_security_enabled: true, security_groups: [port.network_id] });
  return cloud;
}

/** Both nodes are gateways. The timers are slower than the defaults, since an emulated CPU stalls for seconds. */
export function haCloud(routing: Routing, host: string) {
  const cloud = filteredCloud(routing);
  cloud.hosts[1].roles = ["l3"];
  cloud.config.DEFAULT = { ha_vrrp_advert_int: 2 };
  cloud.config.agent.bfd_interval = 3000;
  Object.assign(cloud.routers[0], { ha: true, host });
  return cloud;
}
