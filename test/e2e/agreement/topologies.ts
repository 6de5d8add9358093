// The topologies on which every kind of router must do the same. They share one cloud, and nothing else.
// Network N is 10.0.N.0/24 and 2001:db8:N::/64, and its guest has the host number 10 unless another is given.
import { connect, flood, type Probe, ping, probeClosedPort, routed, SILENCE, solicit, transfer } from "./probes.ts";

export interface Topology {
  name: string;
  parts: Record<string, object[]>[];
  /** A shell line for each machine that needs more than the lab gives it. */
  setup?: Record<string, string>;
  /** Those that `connect` and `transfer` call. */
  servers?: string[];
  checks: [from: string, probe: Probe, outcome: string][];
}

/** Addresses beyond every external gateway. */
export const FAR = "198.18.0.1";
export const FAR6 = "2001:db8:ffff::1";

const subnet = (network_id: string, cidr: string, more: object = {}) => ({
  name: `${network_id} ${cidr}`,
  network_id,
  cidr,
  enable_dhcp: false,
  ...more,
});

const addresses = (net: number, host: number) => [`10.0.${net}.${host}`, `2001:db8:${net}::${host}`];

const network = (net: number, more: object = {}) => ({
  networks: [{ name: `net${net}`, mtu: 1400, ...more }],
  subnets: [subnet(`net${net}`, `10.0.${net}.0/24`), subnet(`net${net}`, `2001:db8:${net}::/64`)],
});

const external = (name: string, vlan: number, subnets: [string, object?][], more: object = {}) => ({
  networks: [
    {
      name,
      "router:external": true,
      "provider:physical_network": "physnet1",
      "provider:segmentation_id": vlan,
      ...more,
    },
  ],
  subnets: subnets.map(([cidr, fields]) => subnet(name, cidr, fields)),
});

const guest = (name: string, host: string, net: number, more: object = {}) => ({
  ports: [{ name, network_id: `net${net}`, "binding:host_id": host, fixed_ips: addresses(net, 10), ...more }],
});

const router = (name: string, nets: number[], more: object = {}) => ({
  routers: [{ name, interfaces: nets.map((net) => `net${net}`), ...more }],
});

const gateway = (network_id: string, external_fixed_ips: string[], more: object = {}) => ({
  external_gateway_info: { network_id, external_fixed_ips, ...more },
});

const routes = (...pairs: [destination: string, nexthop: string][]) => ({
  routes: pairs.map(([destination, nexthop]) => ({ destination, nexthop })),
});

const floating = (
  floating_ip_address: string,
  floating_network_id: string,
  port_id: string,
  fixed_ip_address?: string,
) => ({
  floatingips: [{ floating_ip_address, floating_network_id, port_id, fixed_ip_address }],
});

/** A router's interface that is not the subnet's gateway. */
const joined = (device_id: string, net: number, host: number) => ({
  ports: [
    {
      network_id: `net${net}`,
      fixed_ips: addresses(net, host),
      device_owner: "network:router_interface",
      device_id,
      name: `${device_id}-${net}`,
    },
  ],
});

const holding = (...ips: string[]) =>
  ips.map((ip) => `ip address add ${ip} dev eth0${ip.includes(":") ? " nodad" : ""}`).join(";");

const OPEN = { port_security_enabled: false };
const SERVER = { security_groups: ["out", "in"] };
/** It admits only what conntrack relates to its own connections, which an ICMP error must be. */
const CLIENT = { security_groups: ["out"] };
const CENTRAL = { distributed: false };

export const SHARED = {
  networks: [
    {
      name: "public",
      "router:external": true,
      "provider:network_type": "flat",
      "provider:physical_network": "physnet1",
    },
  ],
  subnets: [subnet("public", "203.0.113.0/24"), subnet("public", "2001:db8:ff::/64")],
  security_groups: [{ name: "out" }, { name: "in" }],
  security_group_rules: ["IPv4", "IPv6"].flatMap((ethertype) => [
    { security_group_id: "out", direction: "egress", ethertype },
    { security_group_id: "in", direction: "ingress", ethertype },
  ]),
};

export const TOPOLOGIES: Topology[] = [
  {
    name: "two networks behind SNAT",
    parts: [
      network(1),
      network(2),
      guest("plain", "n2", 1),
      guest("served", "n3", 2),
      router("edge", [1, 2], gateway("public", ["203.0.113.10", "2001:db8:ff::10"])),
      floating("203.0.113.11", "public", "served"),
    ],
    setup: { outside: "ip route add 2001:db8:1::/64 via 2001:db8:ff::10" },
    servers: ["plain", "served"],
    checks: [
      ["plain", connect("10.0.2.10"), "seen as 10.0.1.10"],
      ["plain", connect("2001:db8:2::10"), "seen as 2001:db8:1::10"],
      ["plain", connect(FAR), "seen as 203.0.113.10"],
      ["plain", connect(FAR6), "seen as 2001:db8:1::10"],
      ["plain", connect("203.0.113.11"), "seen as 203.0.113.10"],
      ["plain", ping("203.0.113.10"), "answered"],
      ["plain", ping("10.0.1.1", { size: 3000, pmtu: "dont" }), "answered"],
      ["plain", ping("2001:db8:1::1", { size: 3000, pmtu: "dont" }), "answered"],
      ["plain", ping("10.0.2.1"), "answered"],
      ["plain", ping("10.0.2.10", { ttl: 2 }), "answered"],
      ["plain", ping("10.0.2.10", { ttl: 1 }), "expired at 10.0.1.1"],
      ["plain", ping("2001:db8:2::10", { ttl: 1 }), "expired at 2001:db8:1::1"],
      ["plain", ping(FAR, { ttl: 1 }), "expired at 10.0.1.1"],
      ["plain", ping("10.0.1.1", { ttl: 1 }), "answered"],
      ["plain", probeClosedPort("UDP", "10.0.1.1"), "refused"],
      ["plain", probeClosedPort("TCP", "2001:db8:2::1"), "refused"],
      ["plain", probeClosedPort("UDP", FAR), "refused"],
      ["plain", ping("10.0.2.99", { seconds: 5 }), "no such host"],
      ["served", connect(FAR), "seen as 203.0.113.11"],
      ["served", connect("203.0.113.11"), "seen as 203.0.113.11"],
      ["served", ping("203.0.113.10"), "answered"],
      ["served", ping(FAR, { size: 1500, pmtu: "dont" }), "answered"],
      ["served", ping(FAR, { ttl: 1 }), "expired at 10.0.2.1"],
      ["served", ping("2001:db8:1::99", { seconds: 5 }), "no such host"],
      ["served", flood("10.0.1.10"), "a few errors"],
      ["outside", connect("203.0.113.11"), "seen as 203.0.113.1"],
      ["outside", probeClosedPort("UDP", "203.0.113.11"), "refused"],
      ["outside", ping("203.0.113.10"), "answered"],
      ["outside", connect("2001:db8:1::10"), "seen as 2001:db8:ff::1"],
      ["outside", routed("10.0.1.10", "203.0.113.10", connect("10.0.1.10")), SILENCE],
      ["outside", routed("10.0.1.1", "203.0.113.10", ping("10.0.1.1")), SILENCE],
      ["outside", routed("10.0.2.10", "203.0.113.11", connect("10.0.2.10")), SILENCE],
    ],
  },
  {
    name: "no SNAT",
    parts: [
      network(3),
      guest("bare", "n2", 3),
      guest("called", "n2", 3, { fixed_ips: addresses(3, 11) }),
      router("open", [3], gateway("public", ["203.0.113.30"], { enable_snat: false })),
      floating("203.0.113.31", "public", "called"),
    ],
    setup: { outside: "ip route add 10.0.3.0/24 via 203.0.113.30" },
    servers: ["bare", "called"],
    checks: [
      ["bare", connect(FAR), "seen as 10.0.3.10"],
      ["bare", connect("203.0.113.31"), "seen as 203.0.113.30"],
      ["called", connect(FAR), "seen as 203.0.113.31"],
      ["outside", connect("10.0.3.10"), "seen as 203.0.113.1"],
    ],
  },
  {
    name: "MTU steps",
    parts: [
      network(4, { mtu: 1450 }),
      network(5, { mtu: 1300 }),
      guest("wide", "n2", 4, CLIENT),
      guest("narrow", "n3", 5, SERVER),
      router("steps", [4, 5], gateway("public", ["203.0.113.40", "2001:db8:ff::40"])),
      floating("203.0.113.41", "public", "narrow"),
      floating("203.0.113.42", "public", "wide"),
    ],
    setup: { outside: "ip route add 2001:db8:5::/64 via 2001:db8:ff::40" },
    checks: [
      ...addresses(5, 10).flatMap((ip): Topology["checks"] => [
        ["wide", ping(ip, { size: 1300 }), "answered"],
        ["wide", ping(ip, { size: 1301 }), "too big for 1300"],
        ["wide", ping(ip, { size: 1450, pmtu: "want" }), "answered"],
      ]),
      ["wide", ping("10.0.5.10", { size: 1450, pmtu: "dont" }), "answered"],
      ["wide", ping("10.0.5.10", { ttl: 1 }), "expired at 10.0.4.1"],
      ["wide", ping("2001:db8:5::10", { ttl: 1 }), "expired at 2001:db8:4::1"],
      ["wide", ping("10.0.4.1"), "answered"],
      ["wide", ping(FAR, { size: 1500, pmtu: "dont" }), "answered"],
      ["wide", ping("203.0.113.41", { size: 1301 }), "too big for 1300"],
      ["outside", ping("203.0.113.41", { size: 1300 }), "answered"],
      ["outside", ping("203.0.113.41", { size: 1301 }), "too big for 1300"],
      ["outside", ping("203.0.113.41", { size: 1500, pmtu: "dont" }), "answered"],
      ["outside", ping("203.0.113.41", { size: 1500, pmtu: "want" }), "answered"],
      ["outside", ping("2001:db8:5::10", { size: 1301 }), "too big for 1300"],
    ],
  },
  {
    name: "a small external network",
    parts: [
      external("small", 101, [["198.19.1.0/24"]], { mtu: 1300 }),
      network(6),
      guest("thin1", "n2", 6),
      guest("thin2", "n3", 6, { fixed_ips: addresses(6, 11) }),
      router("thin", [6], gateway("small", ["198.19.1.10"])),
      floating("198.19.1.11", "small", "thin2"),
    ],
    checks: ["thin1", "thin2"].flatMap((from): Topology["checks"] => [
      [from, ping(FAR, { size: 1300 }), "answered"],
      [from, ping(FAR, { size: 1301 }), "too big for 1300"],
    ]),
  },
  {
    name: "an external gateway outside its subnet, and a subnet that has none",
    parts: [
      external("odd", 102, [
        ["198.19.2.32/27", { gateway_ip: "198.19.2.1" }],
        ["198.19.3.0/24", { gateway_ip: null }],
      ]),
      network(7),
      guest("odd1", "n2", 7),
      guest("odd2", "n3", 7, { fixed_ips: addresses(7, 11) }),
      guest("odd3", "n2", 7, { fixed_ips: addresses(7, 12) }),
      router("odd", [7], gateway("odd", ["198.19.2.34"])),
      floating("198.19.2.40", "odd", "odd2"),
      floating("198.19.3.40", "odd", "odd3"),
    ],
    setup: { outside: "ip route add 198.19.2.32/27 dev eth0.102; ip route add 198.19.3.0/24 dev eth0.102" },
    checks: [
      ["odd1", connect(FAR), "seen as 198.19.2.34"],
      ["odd2", connect(FAR), "seen as 198.19.2.40"],
      ["odd3", connect(FAR), "seen as 198.19.3.40"],
      ["odd2", ping("198.19.2.1"), "answered"],
      ["odd2", ping("198.19.3.40"), "answered"],
    ],
  },
  {
    name: "an external network with private addresses, and a route to more beyond it",
    parts: [
      external("private", 103, [["192.168.50.0/24", { gateway_ip: "192.168.50.254" }], ["100.64.50.0/24"]]),
      network(8),
      guest("private1", "n2", 8),
      guest("private2", "n3", 8, { fixed_ips: addresses(8, 11) }),
      router("private", [8], {
        ...gateway("private", ["192.168.50.10"]),
        ...routes(["172.30.0.0/16", "192.168.50.254"]),
      }),
      floating("192.168.50.11", "private", "private2"),
    ],
    setup: { outside: "ip address add 172.30.0.1 dev lo" },
    checks: [
      ["private1", connect("192.168.50.254"), "seen as 192.168.50.10"],
      ["private2", connect("192.168.50.254"), "seen as 192.168.50.11"],
      ["private2", connect(FAR), "seen as 192.168.50.11"],
      ["private1", connect("100.64.50.1"), "seen as 192.168.50.10"],
      ["private2", connect("100.64.50.1"), "seen as 192.168.50.11"],
      ["private1", connect("172.30.0.1"), "seen as 192.168.50.10"],
      ["private2", connect("172.30.0.1"), "seen as 192.168.50.11"],
      ["private1", ping("192.168.50.11"), "answered"],
      ["outside", ping("192.168.50.11"), "answered"],
    ],
  },
  {
    name: "default and overlapping routes",
    parts: [
      network(9),
      network(10),
      guest("client", "n2", 9),
      guest("firewall", "n3", 10, OPEN),
      guest("branch", "n2", 10, { ...OPEN, fixed_ips: addresses(10, 11) }),
      guest("public1", "n3", 9, { fixed_ips: addresses(9, 11) }),
      router("routes", [9, 10], {
        ...gateway("public", ["203.0.113.90", "2001:db8:ff::90"]),
        ...routes(
          ["198.20.0.0/16", "10.0.10.11"],
          ["0.0.0.0/0", "10.0.10.10"],
          ["198.20.1.0/24", "203.0.113.1"],
          ["198.20.1.128/25", "10.0.10.10"],
          ["10.0.9.128/25", "10.0.10.11"],
          ["198.21.0.0/16", "10.0.10.10"],
          ["198.21.0.0/16", "10.0.10.11"],
          ["2001:db8:a000::/36", "2001:db8:10::11"],
          ["::/0", "2001:db8:10::10"],
          ["2001:db8:a001::/48", "2001:db8:ff::1"],
        ),
      }),
      floating("203.0.113.91", "public", "public1"),
    ],
    setup: {
      firewall: holding("198.22.0.1", "198.20.1.129", "198.21.0.1", "2001:db8:b000::1"),
      branch: holding("198.20.0.1", "10.0.9.129", "198.21.0.1", "2001:db8:a000::1"),
      outside: `${holding("198.20.1.1", "2001:db8:a001::1")}; ip route add 2001:db8:9::/64 via 2001:db8:ff::90`,
    },
    checks: [
      ...["198.22.0.1", "198.20.0.1", "198.20.1.129", "198.21.0.1", "2001:db8:b000::1", "2001:db8:a000::1"].map(
        (ip): Topology["checks"][number] => ["client", ping(ip), "answered"],
      ),
      ["firewall", ping("10.0.9.129"), "answered"],
      ["client", connect("203.0.113.1"), "seen as 203.0.113.90"],
      ["client", connect("198.20.1.1"), "seen as 203.0.113.90"],
      ["client", connect("2001:db8:ff::1"), "seen as 2001:db8:9::10"],
      ["client", connect("2001:db8:a001::1"), "seen as 2001:db8:9::10"],
      ["public1", connect("198.20.1.1"), "seen as 203.0.113.91"],
      ["public1", ping("198.22.0.1"), "answered"],
      ["outside", ping("203.0.113.91"), "answered"],
      ["client", ping(FAR), SILENCE],
    ],
  },
  {
    name: "nested routers, with a small network between them",
    parts: [
      network(11),
      network(12, { mtu: 1300 }),
      network(13),
      guest("front", "n2", 11),
      guest("back", "n3", 13),
      router("outer", [11, 12], {
        ...gateway("public", ["203.0.113.110", "2001:db8:ff::110"]),
        ...routes(["10.0.13.0/24", "10.0.12.2"], ["2001:db8:13::/64", "2001:db8:12::2"]),
      }),
      router("inner", [13], routes(["0.0.0.0/0", "10.0.12.1"], ["::/0", "2001:db8:12::1"])),
      joined("inner", 12, 2),
    ],
    setup: { outside: "ip route add 2001:db8:13::/64 via 2001:db8:ff::110" },
    servers: ["back"],
    checks: [
      ["front", connect("10.0.13.10"), "seen as 10.0.11.10"],
      ["front", connect("2001:db8:13::10"), "seen as 2001:db8:11::10"],
      ["front", ping("10.0.13.10", { ttl: 2 }), "expired at 10.0.12.2"],
      ["front", ping("2001:db8:13::10", { ttl: 2 }), "expired at 2001:db8:12::2"],
      ["front", ping("10.0.13.10", { ttl: 3 }), "answered"],
      ["front", transfer("10.0.13.10"), "complete"],
      ["front", transfer("2001:db8:13::10"), "complete"],
      ["back", connect(FAR), "seen as 203.0.113.110"],
      ["back", connect(FAR6), "seen as 2001:db8:13::10"],
      ["back", ping(FAR, { ttl: 2 }), "expired at 10.0.12.1"],
      ["back", transfer(FAR), "complete"],
    ],
  },
  {
    name: "no gateway, two subnets on one network, a /31, and a next hop that no port has",
    parts: [
      network(14),
      network(15),
      { subnets: [subnet("net14", "10.0.114.0/24", { gateway_ip: "10.0.114.254" })] },
      guest("lone1", "n2", 14),
      guest("lone2", "n3", 14, { fixed_ips: ["10.0.114.10"] }),
      guest("appliance", "n3", 15, OPEN),
      { networks: [{ name: "net24", mtu: 1400 }] },
      { subnets: [subnet("net24", "10.0.24.0/31", { gateway_ip: "10.0.24.0" })] },
      guest("stub", "n3", 24, { fixed_ips: ["10.0.24.1"] }),
      router("lone", [14, 15, 24], routes(["198.23.0.0/16", "10.0.15.77"], ["2001:db8:c000::/48", "2001:db8:15::77"])),
    ],
    setup: {
      appliance: holding(
        "10.0.15.77/24",
        "10.0.15.78/24",
        "198.23.0.1",
        "2001:db8:15::77/64 preferred_lft 0",
        "2001:db8:c000::1",
      ),
    },
    checks: [
      ["lone1", ping(FAR), "no route"],
      ["lone1", ping(FAR6), "no route"],
      ["lone1", ping("10.0.24.1"), "answered"],
      ["lone1", ping("10.0.114.10"), "answered"],
      ["lone2", ping("10.0.15.10", { ttl: 1 }), "expired at 10.0.114.254"],
      ["lone1", ping("198.23.0.1"), "answered"],
      ["lone1", ping("2001:db8:c000::1"), "answered"],
      ["lone2", ping("10.0.15.78"), "answered"],
      ["lone2", ping("10.0.15.99", { seconds: 5 }), "no such host"],
    ],
  },
  {
    name: "addresses behind a guest, a virtual IP, and a second address of a port",
    parts: [
      network(16, { "provider:physical_network": "physnet1", "provider:segmentation_id": 116 }),
      network(17),
      guest("forwarder", "n2", 16, { allowed_address_pairs: ["172.20.0.0/16", "2001:db8:d000::/48", "10.0.16.100"] }),
      guest("twice", "n3", 17, { fixed_ips: ["10.0.17.10", "10.0.17.11", "2001:db8:17::10"] }),
      { ports: [{ name: "vip", network_id: "net16", fixed_ips: ["10.0.16.100"] }] },
      router("behind", [16, 17], {
        ...gateway("public", ["203.0.113.160", "2001:db8:ff::160"]),
        ...routes(["172.20.0.0/16", "10.0.16.100"], ["2001:db8:d000::/48", "2001:db8:16::10"]),
      }),
      floating("203.0.113.161", "public", "vip"),
      floating("203.0.113.162", "public", "twice", "10.0.17.11"),
    ],
    setup: {
      forwarder: holding("172.20.0.1", "10.0.16.100", "2001:db8:d000::1 preferred_lft 0"),
      outside: "ip route add 2001:db8:d000::/48 via 2001:db8:ff::160",
    },
    checks: [
      ["forwarder", ping(FAR, { source: "172.20.0.1" }), "answered"],
      ["forwarder", ping(FAR6, { source: "2001:db8:d000::1" }), "answered"],
      ["forwarder", ping(FAR, { source: "10.0.16.100" }), "answered"],
      ["forwarder", ping("10.0.17.10", { source: "172.20.0.1", ttl: 1 }), "expired at 10.0.16.1"],
      ["twice", ping("172.20.0.1"), "answered"],
      ["twice", connect(FAR), "seen as 203.0.113.160"],
      ["twice", ping("203.0.113.161", { source: "10.0.17.11" }), "answered"],
      ["outside", ping("203.0.113.161"), "answered"],
      ["outside", ping("203.0.113.162"), "answered"],
    ],
  },
  {
    name: "a central router on either side, and a link-local external gateway",
    parts: [
      external("linked", 104, [["198.19.4.0/24"], ["2001:db8:fe::/64", { gateway_ip: "fe80::1" }]]),
      ...[18, 19, 20, 21, 22].map((net) => network(net)),
      guest("top", "n2", 18),
      guest("middle", "n3", 20),
      guest("bottom", "n2", 22),
      router("top", [18, 19], {
        ...CENTRAL,
        ...gateway("linked", ["198.19.4.10", "2001:db8:fe::10"]),
        ...routes(["10.0.20.0/22", "10.0.19.2"], ["2001:db8:20::/46", "2001:db8:19::2"]),
      }),
      router("middle", [20, 21], {
        ...routes(
          ["0.0.0.0/0", "10.0.19.1"],
          ["::/0", "2001:db8:19::1"],
          ["10.0.22.0/24", "10.0.21.2"],
          ["2001:db8:22::/64", "2001:db8:21::2"],
        ),
      }),
      joined("middle", 19, 2),
      router("bottom", [22], { ...CENTRAL, ...routes(["0.0.0.0/0", "10.0.21.1"], ["::/0", "2001:db8:21::1"]) }),
      joined("bottom", 21, 2),
    ],
    setup: { outside: "ip route add 2001:db8:fe::/64 dev eth0.104; ip route add 2001:db8:20::/46 via 2001:db8:fe::10" },
    checks: [
      ...[...addresses(20, 10), ...addresses(22, 10)].map((ip): Topology["checks"][number] => [
        "top",
        ping(ip),
        "answered",
      ]),
      ["top", ping("10.0.22.10", { ttl: 2 }), "expired at 10.0.19.2"],
      ["middle", connect(FAR), "seen as 198.19.4.10"],
      ["middle", ping("10.0.22.10"), "answered"],
      ["bottom", connect(FAR), "seen as 198.19.4.10"],
      ["bottom", connect(FAR6), "seen as 2001:db8:22::10"],
    ],
  },
  {
    name: "two routers with gateways on one network",
    parts: [
      network(23),
      guest("first", "n2", 23),
      guest("second", "n3", 23, { fixed_ips: addresses(23, 11) }),
      router("first", [23], gateway("public", ["203.0.113.230"])),
      router("second", [], gateway("public", ["203.0.113.231"])),
      joined("second", 23, 2),
    ],
    setup: { second: "ip route replace default via 10.0.23.2" },
    checks: [
      ["first", connect(FAR), "seen as 203.0.113.230"],
      ["first", ping("10.0.23.2"), "answered"],
      ["first", routed("10.0.23.11", "10.0.23.1", ping("10.0.23.11")), "answered"],
      ["second", connect(FAR), "seen as 203.0.113.231"],
      ["second", ping(FAR, { ttl: 1 }), "expired at 10.0.23.2"],
    ],
  },
  {
    name: "a shared network, on which only its owner's router advertises",
    parts: [
      network(25, { shared: true, project_id: "owner" }),
      guest("neighbour", "n2", 25, { project_id: "neighbour" }),
      router("owners", [], { project_id: "owner" }),
      router("members", [], { project_id: "member" }),
      joined("owners", 25, 2),
      joined("members", 25, 3),
    ],
    checks: [
      ["neighbour", ping("2001:db8:25::3"), "answered"],
      ["neighbour", solicit(), "offered by 1"],
    ],
  },
];
