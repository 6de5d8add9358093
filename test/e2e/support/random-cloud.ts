import * as fc from "fast-check";

const NAMES = ["red", "green", "blue"];

const policy = fc.constantFrom(undefined, undefined, "slow", "marked");

const network = fc.record({
  type: fc.constantFrom("vxlan", "vxlan", "gre", "vlan", "local"),
  segment: fc.constantFrom(0, 50),
  mtu: fc.constantFrom(1300, 1400),
  block: fc.constantFrom(1, 2),
  prefix: fc.constantFrom(24, 25),
  dhcp: fc.boolean(),
  ipv6: fc.constantFrom(undefined, undefined, "static", "slaac", "dhcpv6-stateful"),
  up: fc.constantFrom(true, true, true, false),
  guestOn: fc.constantFrom("n1", "n1", "n2", undefined),
  router: fc.constantFrom(0, 0, 1, undefined),
  floating: fc.boolean(),
  groups: fc.subarray(["web", "peers"]),
  networkPolicy: policy,
  portPolicy: policy,
});

const router = fc.record({
  gateway: fc.constantFrom(undefined, 10, 20),
  snat: fc.boolean(),
  route: fc.boolean(),
  distributed: fc.constantFrom(true, true, false),
});

/** The ways in which a node routes, with the agent options of each. All but the first can distribute a router. */
const ROUTING = {
  central: {},
  dvr: { enable_distributed_routing: true },
  "vpc-dvr": { enable_distributed_routing: true, pipeline: "vpc" },
  "vpc-flows": { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true },
};

const choices = fc.record({
  networks: fc.tuple(...NAMES.map(() => fc.option(network, { nil: undefined, freq: 4 }))),
  routers: fc.tuple(router, router),
  routing: fc.constantFrom(...Object.keys(ROUTING)),
  l2Population: fc.boolean(),
  veth: fc.boolean(),
  bridge: fc.constantFrom("br-ex", "br-other"),
  routerHost: fc.constantFrom("n1", "n1", "n2"),
  publicIpv6: fc.boolean(),
  firewall: fc.constantFrom("openvswitch", "openvswitch", "noop"),
  webPort: fc.constantFrom(80, 443),
  kbps: fc.constantFrom(1000, 5000),
});

const tenantNetwork = ({ name, type, segment, index, mtu, up, networkPolicy }) => ({
  name,
  mtu,
  admin_state_up: up,
  qos_policy_id: networkPolicy ?? null,
  "provider:network_type": type,
  "provider:segmentation_id": type === "local" ? null : 100 + segment + index,
  "provider:physical_network": type === "vlan" ? "physnet1" : null,
});

function subnetsOf({ name, net, net6, prefix, dhcp, ipv6 }) {
  const modes = ipv6 === "static" ? { enable_dhcp: false } : { ipv6_ra_mode: ipv6, ipv6_address_mode: ipv6 };
  return [
    { name, network_id: name, cidr: `${net}.0/${prefix}`, enable_dhcp: dhcp },
    ...(ipv6 ? [{ name: `${name}-v6`, network_id: name, cidr: `${net6}::/64`, ...modes }] : []),
  ];
}

const guestOf = ({ name, net, net6, ipv6, guestOn, groups, portPolicy }) => ({
  name: `${name}1`,
  network_id: name,
  fixed_ips: [`${net}.10`, ...(ipv6 && ipv6 !== "slaac" ? [`${net6}::10`] : [])],
  "binding:host_id": guestOn,
  security_groups: groups,
  qos_policy_id: portPolicy ?? null,
});

const securityGroups = (webPort: number) => [
  {
    name: "web",
    security_group_rules: [
      { direction: "ingress", protocol: "tcp", port_range_min: webPort, port_range_max: webPort },
      { direction: "egress", ethertype: "IPv6" },
    ],
  },
  {
    name: "peers",
    security_group_rules: [
      { direction: "ingress", remote_group_id: "peers" },
      { direction: "ingress", ethertype: "IPv6", protocol: "udp", remote_group_id: "web" },
      { direction: "egress" },
    ],
  },
];

const qosPolicies = (max_kbps: number) => [
  { name: "slow", rules: ["egress", "ingress"].map((direction) => ({ type: "bandwidth_limit", direction, max_kbps })) },
  { name: "marked", rules: [{ type: "dscp_marking", dscp_mark: 10 }] },
];

function cloudOf({ networks, routers, routing, l2Population, bridge, routerHost, publicIpv6, ...chosen }) {
  const tenants = networks.flatMap((one, index) =>
    one
      ? {
          ...one,
          index,
          name: NAMES[index],
          net: `10.${one.block}.${index}`,
          net6: `2001:db8:${one.block}:${index + 1}`,
        }
      : [],
  );
  const floats = (one) => one.floating && one.guestOn && routers[one.router]?.gateway;
  const externalIps = (last: number) => [`203.0.113.${last}`, ...(publicIpv6 ? [`2001:db8:ff::${last}`] : [])];
  return {
    config: {
      ovs: { bridge_mappings: `physnet1:${bridge}`, use_veth_interconnection: chosen.veth },
      agent: {
        tunnel_types: "vxlan,gre",
        l2_population: l2Population,
        arp_responder: l2Population,
        ...ROUTING[routing],
      },
      securitygroup: { firewall_driver: chosen.firewall },
    },
    hosts: ["n1", "n2"].map((name, index) => ({
      name,
      local_ip: `198.51.100.1${index + 1}`,
      uplinks: { [bridge]: "eth-ex" },
      roles: [...(name === "n1" ? ["dhcp"] : []), ...(name === routerHost ? ["l3"] : [])],
    })),
    networks: [
      { name: "public", "provider:physical_network": "physnet1", "router:external": true },
      ...tenants.map(tenantNetwork),
    ],
    subnets: [
      { name: "public", network_id: "public", cidr: "203.0.113.0/24", enable_dhcp: false },
      ...(publicIpv6
        ? [{ name: "public-v6", network_id: "public", cidr: "2001:db8:ff::/64", enable_dhcp: false }]
        : []),
      ...tenants.flatMap(subnetsOf),
    ],
    ports: tenants.filter(({ guestOn }) => guestOn).map(guestOf),
    routers: routers.flatMap(({ gateway, snat, route, distributed }, index) => {
      const own = tenants.filter((one) => one.router === index);
      if (own.length === 0) return [];
      return {
        name: `router${index}`,
        distributed: distributed && routing !== "central",
        interfaces: own.flatMap(subnetsOf).map(({ name }) => name),
        routes: route ? [{ destination: "192.168.0.0/16", nexthop: `${own[0].net}.99` }] : [],
        external_gateway_info: gateway
          ? { network_id: "public", enable_snat: snat, external_fixed_ips: externalIps(gateway + index) }
          : null,
      };
    }),
    floatingips: tenants.filter(floats).map(({ name, net }, index) => ({
      floating_network_id: "public",
      floating_ip_address: `203.0.113.${100 + index}`,
      port_id: `${name}1`,
      fixed_ip_address: `${net}.10`,
    })),
    security_groups: securityGroups(chosen.webPort),
    qos_policies: qosPolicies(chosen.kbps),
  };
}

/** Small clouds over the same few names, so that going from one to the next changes most things in place. */
export const randomCloud = fc.noBias(choices).map(cloudOf);

export const GUESTS = NAMES.map((name) => `${name}1`);
