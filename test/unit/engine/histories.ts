// What may happen to a daemon's node: small edits of its file, guests that come and go, and commands that fail.
import * as fc from "fast-check";
import { GUESTS, randomCloud } from "../../e2e/support/random-cloud.ts";
import { describeNode } from "../support/cloud.ts";
import type { FakeHost } from "../support/fake-host/host.ts";

export interface Event {
  /** The file, if it was edited. */
  cloud?: object;
  /** What happens on the host before the pass. */
  act?(host: FakeHost): void;
  /** The same, for what only a fake host can have done to it. */
  tamper?(host: FakeHost): void;
  /** ovs-vswitchd has restarted too, and the daemon does not know yet. */
  losesFlows?: boolean;
  /** The command of the pass that is killed. */
  failsAt?: number;
}

const EXTRAS = ["extra0", "extra1", "extra2", "extra3"];
const pick = <T>(list: T[], number: number): T | undefined => list[number % list.length];

function toggle(list: object[], entry: { name: string }): void {
  const index = list.findIndex(({ name }) => name === entry.name);
  if (index < 0) list.push(entry);
  else list.splice(index, 1);
}

/** Each changes a cloud in place, by two random numbers. Some make a file that is refused. */
export const EDITS: Record<string, (cloud, a: number, b: number) => unknown> = {
  port: (cloud, a, b) =>
    toggle(cloud.ports, {
      name: pick(EXTRAS, a),
      network_id: pick(cloud.networks, b).name,
      "binding:host_id": pick(["n1", "n1", "n2"], a + b),
      security_groups: pick([undefined, [], ["peers"], ["web", "peers"]], b),
    }),
  move: ({ ports }, a, b) => Object.assign(pick(ports, a) ?? {}, { "binding:host_id": pick(["n1", "n2"], b) }),
  migrate: ({ ports }, a, b) =>
    Object.assign(pick(ports, a) ?? {}, { "binding:profile": { migrating_to: pick(["n1", "n2", null], b) } }),
  snooping: ({ config }, a, b) =>
    Object.assign(config.ovs, { igmp_snooping_enable: b % 3 > 0, igmp_flood: a % 2 === 0 }),
  shut: ({ ports, networks, routers }, a, b) =>
    Object.assign(pick([...ports, ...networks, ...routers], a), { admin_state_up: b % 2 === 0 }),
  groups: ({ ports }, a, b) =>
    Object.assign(
      pick(ports, a) ?? {},
      pick(
        [
          { port_security_enabled: false, security_groups: undefined, allowed_address_pairs: [] },
          { port_security_enabled: true, security_groups: ["web"] },
          { port_security_enabled: true, security_groups: ["peers", "web"] },
        ],
        b,
      ),
    ),
  pair: ({ ports }, a, b) =>
    Object.assign(pick(ports, a) ?? {}, {
      port_security_enabled: true,
      allowed_address_pairs: pick(
        [[], [{ ip_address: "10.1.0.200", mac_address: "00:00:5e:00:01:01" }], [{ ip_address: "0.0.0.0/0" }]],
        b,
      ),
    }),
  rule: ({ security_groups }, a, b) =>
    toggle(pick(security_groups, a).security_group_rules, {
      name: `rule${a % 2}-${b % 3}`,
      ...{ direction: "ingress", protocol: "udp", port_range_min: 7000 + (b % 3), port_range_max: 7002 },
      ...pick([{ remote_group_id: "peers" }, { remote_group_id: "web" }, { remote_ip_prefix: "10.0.0.0/8" }], b),
    }),
  policy: ({ ports, networks }, a, b) =>
    Object.assign(pick([...ports, ...networks], a), { qos_policy_id: pick([null, "slow", "marked"], b) }),
  rates: ({ qos_policies }, a, b) =>
    Object.assign(pick(qos_policies, a), {
      rules: [
        { type: "packet_rate_limit", direction: pick(["egress", "ingress"], b), max_kpps: 100 + (b % 3) },
        { type: "bandwidth_limit", direction: pick(["egress", "ingress"], a), max_kbps: 90_000 },
        { type: "minimum_bandwidth", min_kbps: 1000 * (b % 3) },
      ],
    }),
  limited: ({ floatingips, routers }, a, b) =>
    Object.assign(pick([...floatingips, ...routers.flatMap((one) => one.external_gateway_info ?? [])], a) ?? {}, {
      qos_policy_id: pick([null, "slow", "slow"], b),
    }),
  tenant: (cloud, a, b) => {
    const name = `tenant${a % 2}`;
    const gateway = b % 2 ? { network_id: "public", external_fixed_ips: [`203.0.113.${50 + (a % 2)}`] } : null;
    toggle(cloud.networks, { name, "provider:network_type": "vxlan" });
    toggle(cloud.subnets, { name, network_id: name, cidr: "10.9.0.0/24" });
    toggle(cloud.ports, { name, network_id: name, "binding:host_id": "n1", security_groups: ["peers"] });
    const distributed = cloud.config.agent.enable_distributed_routing ?? false;
    toggle(cloud.routers, { name, distributed, interfaces: [name], external_gateway_info: gateway });
  },
  floating: ({ floatingips, ports }, a, b) =>
    Object.assign(pick(floatingips, a) ?? {}, { port_id: b % 3 ? pick(ports, b)?.name : null, fixed_ip_address: null }),
  forwarding: (cloud, a, b) => {
    const [fip] = cloud.floatingips;
    if (!fip?.port_id || b % 2) return Object.assign(cloud, { port_forwardings: [] });
    const forwarding = { floatingip_id: fip.floating_ip_address, protocol: "tcp", external_port: 2200 + (a % 2) };
    cloud.port_forwardings = [{ ...forwarding, internal_port_id: fip.port_id, internal_port: 22 }];
    return Object.assign(fip, { port_id: null, fixed_ip_address: null });
  },
  // These helpers need no module that a machine might have to load.
  helpers: ({ routers }, a, b) =>
    Object.assign(pick(routers, a) ?? {}, {
      conntrack_helpers: [
        { protocol: "tcp", port: 6566, helper: "sane" },
        { protocol: "udp", port: 161, helper: "snmp" },
      ].slice(b % 3),
    }),
  published: (cloud, a, b) => {
    const name = "published";
    const [link, inside] = [`${name}-link`, `${name}-inside`];
    const distributed = cloud.config.agent.enable_distributed_routing ?? false;
    if (!cloud.routers.some((router) => router.name === name)) {
      cloud.address_scopes = [...(cloud.address_scopes ?? []), { name, ip_version: 6 }];
      cloud.subnetpools = [
        ...(cloud.subnetpools ?? []),
        { name, prefixes: ["2001:db8:e::/48"], address_scope_id: name },
      ];
      for (const [at, network] of [link, inside].entries()) {
        const cidr = `2001:db8:e:${at + 1}::/64`;
        cloud.networks.push({ name: network, "provider:network_type": "vxlan", "router:external": network === link });
        cloud.subnets.push({ name: network, network_id: network, cidr, subnetpool_id: name, enable_dhcp: false });
      }
      cloud.ports.push({ name, network_id: inside, "binding:host_id": "n1" });
      cloud.routers.push({ name, distributed, interfaces: [inside], external_gateway_info: { network_id: link } });
    }
    cloud.routers.find((router) => router.name === name).enable_ndp_proxy = b % 4 > 0;
    cloud.ndp_proxies = a % 3 ? [{ router_id: name, port_id: name }] : [];
  },
  scope: (cloud, a, b) => {
    const name = "campus";
    const others = (list = []) => list.filter((one) => one.name !== name);
    cloud.address_scopes = [...others(cloud.address_scopes), { name, ip_version: 4 }];
    const pool = { name, prefixes: ["0.0.0.0/0"], address_scope_id: b % 5 ? name : null };
    cloud.subnetpools = [...others(cloud.subnetpools), pool];
    // The external network is mostly among them, since its scope gives the others their direct way.
    const networks = [pick(cloud.networks, a).name, ...(b % 4 ? ["public"] : [])];
    for (const subnet of cloud.subnets)
      if (networks.includes(subnet.network_id) && subnet.cidr.includes(".")) subnet.subnetpool_id = b % 7 ? name : null;
  },
  metering: (cloud, _, b) => {
    cloud.metering_labels =
      b % 3
        ? [
            {
              name: "all",
              shared: true,
              metering_label_rules: [{ direction: "egress", destination_ip_prefix: `192.0.${b % 3}.0/24` }],
            },
          ]
        : [];
  },
  ha: ({ hosts, routers }, a, b) => {
    for (const host of hosts.slice(0, 2)) if (b % 4 && !host.roles.includes("l3")) host.roles.push("l3");
    for (const [index, router] of routers.entries()) router.ha = (a + index) % 3 > 0;
  },
  name: ({ ports }, a, b) =>
    Object.assign(pick(ports, a) ?? {}, {
      dns_name: pick(["", "www", "red1"], b),
      project_id: pick([undefined, "p", "q", "p"], b),
    }),
  options: ({ ports }, a, b) =>
    Object.assign(pick(ports, a) ?? {}, {
      extra_dhcp_opts: pick([[], [{ opt_name: "bootfile-name", opt_value: `boot${a % 2}` }]], b),
    }),
  dhcp: ({ subnets }, a, b) =>
    Object.assign(
      pick(
        subnets.filter(({ cidr }) => cidr.startsWith("10.")),
        a,
      ) ?? {},
      pick([{ enable_dhcp: false }, { enable_dhcp: true }, { dns_nameservers: ["192.0.2.53"] }], b),
    ),
  /** A routed network comes and goes, or this node's segment gets another VLAN. */
  racks: (cloud, a, b) => {
    cloud.segments ??= [];
    for (const [at, host] of cloud.hosts.entries()) host.physnets = [at % 2 ? "elsewhere" : "physnet1"];
    if (b % 2 && cloud.segments.length > 0)
      return void Object.assign(cloud.segments[1], { segmentation_id: 701 + (a % 3) });
    toggle(cloud.networks, { name: "racks" });
    for (const [at, name] of ["elsewhere", "physnet1"].entries()) {
      toggle(cloud.segments, { name, network_id: "racks", physical_network: name, segmentation_id: 700 + at });
      toggle(cloud.subnets, { name, network_id: "racks", segment_id: name, cidr: `10.7.${at}.0/24` });
    }
  },
  front: (cloud, a, b) => {
    cloud.config.ovs = { ...cloud.config.ovs, policy_bridge: b % 3 ? "br-ply" : "" };
    const [parent, ...others] = cloud.ports.filter(({ name }) => GUESTS.includes(name));
    const sub_ports = others
      .slice(0, a % 3)
      .map(({ name }, at) => ({ port_id: name, segmentation_id: 1 + at + (b % 2) }));
    cloud.trunks = parent && a % 4 ? [{ id: "front", port_id: parent.name, sub_ports }] : [];
  },
  metadata: ({ config }, _, b) =>
    Object.assign(config, { DEFAULT: { ...config.DEFAULT, metadata_anti_spoofing: b % 4 > 0 } }),
  host: ({ hosts }) => toggle(hosts, { name: "n3", local_ip: "198.51.100.13" }),
  reorder: (cloud, a) => pick([cloud.networks, cloud.ports, cloud.routers, cloud.security_groups], a).reverse(),
};

/** What someone with `ip` may do to one of the veths on the host, or to the namespace at its other end. */
function tamper({ kernel }: FakeHost, a: number, b: number): void {
  const veth = pick([...kernel.host.links.keys()].filter((name) => /^(tap|q[rg]-|sg-)/.test(name)).sort(), a);
  const [netns] = [...kernel.namespaces].find(([, { links }]) => links.has(veth)) ?? [];
  if (!netns) return;
  if (b % 3 === 0) kernel.change(undefined, `netns del ${netns}`);
  else if (b % 3 === 1) kernel.deleteLink(kernel.host.link(veth));
  else kernel.change(undefined, `link set dev ${veth} down`);
}

const FRONT_BRIDGES = ["tbr-front", "br-ply"];
const VMS = [...GUESTS, ...EXTRAS, "tenant0", "tenant1"];
const number = fc.noBias(fc.nat(1000));

const step = fc.record({
  kind: fc.oneof(
    { weight: 6, arbitrary: fc.constantFrom(...Object.keys(EDITS)) },
    { weight: 3, arbitrary: fc.constant("plug") },
    { weight: 1, arbitrary: fc.constantFrom("other cloud", "retag", "nothing") },
    { weight: 1, arbitrary: fc.constant("tamper") },
  ),
  a: number,
  b: number,
  failsAt: fc.oneof({ weight: 6, arbitrary: fc.constant(undefined) }, fc.integer({ min: 1, max: 15 })),
});

export const isSound = (cloud: object): boolean => describeNode(JSON.stringify(cloud)).errors.length === 0;

function eventsOf([first, other, steps]): Event[] {
  let cloud = structuredClone(first);
  // Every other history has HA routers from its start.
  if (steps[0].b % 2) EDITS.ha(cloud, steps[0].a, 1);
  // Every third one has guests in front of br-int.
  const bridges = steps[1].b % 3 ? [] : FRONT_BRIDGES;
  if (bridges.length > 0) EDITS.front(cloud, 2, 1);
  const start = { cloud, act: (host: FakeHost) => GUESTS.map((name, at) => host.plug(name, bridges[at])) };
  return [start].concat(
    steps.map(({ kind, a, b, failsAt }) => {
      const [vm, losesFlows] = [pick(VMS, a), (a + b) % 10 === 0];
      if (kind === "plug")
        return { failsAt, losesFlows, act: (host: FakeHost) => host.unplug(vm) || host.plug(vm, bridges[b % 3]) };
      if (kind === "retag") return { failsAt, act: (host: FakeHost) => host.retag(vm, b + 1) };
      if (kind === "tamper") return { failsAt, tamper: (host: FakeHost) => tamper(host, a, b) };
      if (kind === "nothing") return { failsAt };
      const edited = structuredClone(kind === "other cloud" ? other : cloud);
      EDITS[kind]?.(edited, a, b);
      // A mistake is taken back, or it would spoil every later edit.
      if (isSound(edited)) cloud = edited;
      return { failsAt, losesFlows, cloud: edited };
    }),
  );
}

export const histories = fc
  .noBias(fc.tuple(randomCloud, randomCloud, fc.array(step, { minLength: 14, maxLength: 14 })))
  .map(eventsOf);
