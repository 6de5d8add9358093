// Random guests on two networks, with all that the firewall's parts depend on: groups, pairs, devices and qbr bridges.
import * as fc from "fast-check";

const VIRTUAL_MAC = "00:00:5e:00:01:01";
const GROUPS = ["a", "b", "c"];

const guest = fc.record({
  network_id: fc.constantFrom("red", "blue"),
  "binding:host_id": fc.constantFrom("n1", "n1", "n1", "n2"),
  admin_state_up: fc.constantFrom(true, true, true, false),
  qos_policy_id: fc.constantFrom(null, "slow"),
  security: fc.oneof(
    fc.constant(undefined),
    ...Array(4).fill(
      fc.record({
        security_groups: fc.constantFrom(undefined, [], ["a"], ["a"], ["b"], ["b", "a"], ["c"]),
        allowed_address_pairs: fc.constantFrom(
          [],
          [],
          [{ ip_address: "10.0.0.200", mac_address: VIRTUAL_MAC }],
          [{ ip_address: "0.0.0.0/0" }],
        ),
      }),
    ),
  ),
  device: fc.constantFrom("none", "tap", "tap", "bridged", "bridged", "no bridge", "gone", "foreign"),
});

const rule = fc.record({
  security_group_id: fc.constantFrom(...GROUPS),
  direction: fc.constantFrom("ingress", "egress"),
  ethertype: fc.constantFrom("IPv4", "IPv4", "IPv6"),
  protocol: fc.constantFrom("tcp", "udp"),
  remote: fc.constantFrom({}, { remote_address_group_id: "office" }, ...GROUPS.map((id) => ({ remote_group_id: id }))),
});

const FIELDS = {
  ...Object.fromEntries([0, 1, 2, 3, 4].map((index) => [`guest${index}`, guest])),
  rules: fc.array(rule, { maxLength: 6 }),
  isStateful: fc.boolean(),
  addresses: fc.integer({ min: 0, max: 200 }),
};

const CONFIGS = fc.record({
  securitygroup: fc.record({
    firewall_driver: fc.constantFrom("openvswitch", "openvswitch", "iptables_hybrid", "iptables_hybrid", "noop"),
    enable_ipset: fc.boolean(),
  }),
  agent: fc.constantFrom(
    { tunnel_types: "vxlan", l2_population: true, arp_responder: true },
    { tunnel_types: "vxlan", enable_distributed_routing: true, pipeline: "vpc" },
  ),
});

function deviceOf(kind: string, index: number) {
  const name = `${kind === "bridged" || kind === "no bridge" ? "qvo" : "tap"}${9 - index}`;
  const row = { uuid: name, fields: {} };
  return {
    ...{ ...row, name, bridge: "br-int", interface: row, interfaces: [], members: [name], type: "" },
    ofport: kind === "gone" ? undefined : index + 1,
    ...(kind === "foreign" ? { tag: index || undefined } : { portId: `vm${index}` }),
  };
}

function stateOf(config: object, { rules, isStateful, addresses, ...rest }) {
  const guests = Object.values(rest);
  const cloud = {
    config,
    hosts: ["n1", "n2"].map((name, index) => ({ name, local_ip: `198.51.100.1${index}` })),
    networks: ["red", "blue"].map((name) => ({ name, "provider:network_type": "vxlan" })),
    subnets: ["red", "blue"].map((name) => ({ name, network_id: name, cidr: "10.0.0.0/24", enable_dhcp: false })),
    ports: guests.map(({ security, device: _, ...port }, index) => ({
      ...{ name: `vm${index}`, fixed_ips: [`10.0.0.1${index}`], port_security_enabled: security !== undefined },
      ...port,
      ...security,
    })),
    security_groups: GROUPS.map((name) => ({ name, stateful: name !== "c" || isStateful })),
    security_group_rules: rules.map(({ remote, ...one }, index) => ({
      ...one,
      ...remote,
      port_range_min: index + 1,
      port_range_max: index + 1,
    })),
    address_groups: [
      { name: "office", addresses: Array.from({ length: addresses }, (_, last) => `192.0.2.${last}/32`) },
    ],
    qos_policies: [{ name: "slow", rules: [{ type: "bandwidth_limit", direction: "ingress", max_kbps: 1000 }] }],
  };
  const devices = guests.flatMap(({ device }, index) => (device === "none" ? [] : deviceOf(device, index)));
  const links = guests.flatMap(({ device }, index) =>
    device === "bridged"
      ? [
          { name: `qvb${9 - index}`, master: `qbr${index}` },
          { name: `qbr${index}`, type: "bridge" },
        ]
      : [],
  );
  return { cloud, devices, links };
}

const edit = fc.oneof(...Object.entries(FIELDS).map(([name, value]) => fc.record({ [name]: value })));

/** The states of one node, each of which differs from the last in one guest, or in the groups. */
export const guestHistories = fc
  .noBias(fc.tuple(CONFIGS, fc.record(FIELDS), fc.array(edit, { minLength: 10, maxLength: 10 })))
  .map(([config, first, edits]) =>
    edits.map((_, count) => stateOf(config, Object.assign({}, first, ...edits.slice(0, count + 1)))),
  );
