import * as fc from "fast-check";

const NAMES = ["red", "green", "blue"];

const network = fc.record({
  type: fc.constantFrom("vxlan", "gre", "vlan", "local"),
  segment: fc.constantFrom(0, 50),
  mtu: fc.constantFrom(1300, 1400),
  block: fc.constantFrom(1, 2),
  prefix: fc.constantFrom(24, 25),
  dhcp: fc.boolean(),
  up: fc.constantFrom(true, true, true, false),
  guestOn: fc.constantFrom("n1", "n1", "n2", undefined),
  router: fc.constantFrom(0, 0, 1, undefined),
  floating: fc.boolean(),
});

const router = fc.record({ gateway: fc.constantFrom(undefined, 10, 20), snat: fc.boolean(), route: fc.boolean() });

/** Small clouds over the same few names, so that going from one to the next changes most things in place. */
export const randomCloud = fc
  .record({
    networks: fc.tuple(...NAMES.map(() => fc.option(network, { nil: undefined, freq: 4 }))),
    routers: fc.tuple(router, router),
    l2Population: fc.boolean(),
    veth: fc.boolean(),
    bridge: fc.constantFrom("br-ex", "br-other"),
    routerHost: fc.constantFrom("n1", "n1", "n2"),
  })
  .map(({ networks, routers, l2Population, veth, bridge, routerHost }) => {
    const tenants = networks.flatMap((one, index) =>
      one ? [{ ...one, index, name: NAMES[index], net: `10.${one.block}.${index}` }] : [],
    );
    const floats = (one) => one.floating && one.guestOn && routers[one.router]?.gateway;
    return {
      config: {
        ovs: { bridge_mappings: `physnet1:${bridge}`, use_veth_interconnection: veth },
        agent: { tunnel_types: "vxlan,gre", l2_population: l2Population, arp_responder: l2Population },
      },
      hosts: ["n1", "n2"].map((name, index) => ({
        name,
        local_ip: `198.51.100.1${index + 1}`,
        uplinks: { [bridge]: "eth-ex" },
        roles: [...(name === "n1" ? ["dhcp"] : []), ...(name === routerHost ? ["l3"] : [])],
      })),
      networks: [
        { name: "public", "provider:physical_network": "physnet1", "router:external": true },
        ...tenants.map(({ name, type, segment, index, mtu, up }) => ({
          name,
          mtu,
          admin_state_up: up,
          "provider:network_type": type,
          "provider:segmentation_id": type === "local" ? null : 100 + segment + index,
          "provider:physical_network": type === "vlan" ? "physnet1" : null,
        })),
      ],
      subnets: [
        { name: "public", network_id: "public", cidr: "203.0.113.0/24", enable_dhcp: false },
        ...tenants.map(({ name, net, prefix, dhcp }) => ({
          name,
          network_id: name,
          cidr: `${net}.0/${prefix}`,
          enable_dhcp: dhcp,
        })),
      ],
      ports: tenants.flatMap(({ name, net, guestOn }) =>
        guestOn ? [{ name: `${name}1`, network_id: name, fixed_ips: [`${net}.10`], "binding:host_id": guestOn }] : [],
      ),
      routers: routers.flatMap(({ gateway, snat, route }, index) => {
        const own = tenants.filter((one) => one.router === index);
        if (own.length === 0) return [];
        return {
          name: `router${index}`,
          interfaces: own.map(({ name }) => name),
          routes: route ? [{ destination: "192.168.0.0/16", nexthop: `${own[0].net}.99` }] : [],
          external_gateway_info: gateway
            ? { network_id: "public", enable_snat: snat, external_fixed_ips: [`203.0.113.${gateway + index}`] }
            : null,
        };
      }),
      floatingips: tenants.filter(floats).map(({ name }, index) => ({
        floating_network_id: "public",
        floating_ip_address: `203.0.113.${100 + index}`,
        port_id: `${name}1`,
      })),
    };
  });

export const GUESTS = NAMES.map((name) => `${name}1`);
