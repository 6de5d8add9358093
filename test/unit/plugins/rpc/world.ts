// A small cloud behind a fake server, which changes at random. It need not be valid, and its replies need not agree.
import * as fc from "fast-check";
import { dhcpDeviceId } from "../../../../plugins/rpc/index.ts";
import { versioned } from "./server.ts";

const INNER = [0, 1, 2];
const [EXTERNAL, HA] = [3, 4];
const ROUTERS = ["r0", "r1", "r2"];
export const GUESTS = ["vm0", "vm1", "vm2", "vm3", "vm4"];
const GROUPS = ["g0", "g1", "g2"];
const ENDPOINTS = ["192.0.2.2", "192.0.2.3"];

const { constantFrom: oneOf, boolean, record, subarray } = fc;
/** Mostly the first. */
const mostly = <T>(usual: T, ...others: T[]) => oneOf(usual, usual, usual, ...others, usual);

const NETWORK = record({
  mtu: oneOf(1450, 1400),
  type: mostly("vxlan", "other"),
  policy: mostly(null, "p0", "p1"),
  gateway: mostly(1, 255),
  hasSecond: mostly(false, true),
  dhcp: mostly("served", "elsewhere", "elsewhere", "unreadable"),
});
const GUEST = record({
  host: oneOf("n1", "n1", "n2"),
  migratingTo: mostly("", "n1"),
  status: oneOf("ACTIVE", "DOWN"),
  owner: mostly("compute:nova", "network:dhcp", "network:router_interface"),
  offset: mostly(0, 20),
  groups: subarray(GROUPS),
  policy: mostly(null, "p0", "p1"),
  name: mostly("vm", "not a name"),
  isDeleted: mostly(false, true),
});
const ROUTER = record({
  kind: mostly("central", "distributed", "distributed", "ha", "ha without port", "unreadable", "elsewhere"),
  networks: subarray(INNER),
  hasGateway: mostly(true, false),
  status: oneOf("ACTIVE", "DOWN"),
  nexthop: oneOf("10.0.0.9", "10.9.9.9"),
  floating: subarray(GUESTS, { maxLength: 2 }),
  withSnat: boolean(),
  forwarded: subarray(GUESTS, { maxLength: 2 }),
  isMetered: boolean(),
});
const GROUP = record({
  stateful: mostly(true, false),
  remotes: subarray([...GROUPS, "addresses"]),
  members: subarray(["10.0.0.7", "10.0.1.0/24", "nonsense"]),
});

const KINDS = { networks: NETWORK, guests: GUEST, routers: ROUTER, groups: GROUP };
const IDS = { networks: [...INNER, EXTERNAL, HA], guests: GUESTS, routers: ROUTERS, groups: GROUPS };

const each = (kind: string) => record(Object.fromEntries(IDS[kind].map((id) => [id, KINDS[kind]])));
export const WORLD = record(Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, each(kind)])));

/** A resource gets new values for some of its fields. */
const edit = (kind: string) =>
  fc.tuple(oneOf(...IDS[kind]), KINDS[kind], fc.nat(), boolean()).map(([id, fields, at, isWhole]) => {
    const entries = Object.entries(fields as object);
    return { kind, id, fields: Object.fromEntries(isWhole ? entries : [entries[at % entries.length]]) };
  });

export const EVENT = fc.oneof(
  ...Object.keys(KINDS).map(edit),
  record({ kind: oneOf("add", "remove", "roam"), id: oneOf(...GUESTS, "stranger", "r0"), at: oneOf(...ENDPOINTS) }),
  record({ kind: oneOf("plug", "unplug"), id: oneOf(...GUESTS) }),
  record({ kind: oneOf("sync", "tunnel", "arp"), id: oneOf(...INNER) }),
);

const netOf = (guest: string): number => Math.max(GUESTS.indexOf(guest), 0) % INNER.length;
const prefixOf = (net: number): string => (net === HA ? "169.254.192" : `10.0.${net}`);
const macOf = (net: number, last: number): string => `fa:16:3e:00:0${net}:${String(last).padStart(2, "0")}`;

/** The server's answers, and the notifications of each event. */
export function serverOf(start, isNucleon: boolean) {
  const world = structuredClone(start);
  let revision = 1;
  const revisions = new Map<string, number>();

  const subnetsOf = (net: number) =>
    (world.networks[net].hasSecond ? [prefixOf(net), `10.1.${net}`] : [prefixOf(net)]).map((prefix, at) => ({
      id: `sub${net}${at ? "b" : ""}`,
      network_id: `net${net}`,
      cidr: `${prefix}.0/24`,
      gateway_ip: `${prefix}.${world.networks[net].gateway}`,
      enable_dhcp: INNER.includes(net) && at === 0,
    }));
  const segmentOf = (net: number) =>
    versioned("NetworkSegment", { network_type: world.networks[net].type, segmentation_id: 70 + net });
  const port = (id: string, net: number, last: number, fields: object) => ({
    id,
    network_id: `net${net}`,
    mac_address: macOf(net, last),
    fixed_ips: [{ subnet_id: `sub${net}`, ip_address: `${prefixOf(net)}.${last}` }],
    revision_number: revisions.get(id) ?? 1,
    ...fields,
  });
  const guest = (id: string) => {
    const { owner, status, offset, groups, policy, name } = world.guests[id];
    const fields = { device_owner: owner, status, qos_policy_id: policy, dns_name: name, security_groups: groups };
    return port(id, netOf(id), 10 + GUESTS.indexOf(id) + offset, { ...fields, dns: { dns_name: name } });
  };
  const guestObject = (id: string) => {
    const { host, groups, migratingTo } = world.guests[id];
    const profile = JSON.stringify({ migrating_to: migratingTo });
    return {
      ...guest(id),
      security_group_ids: groups,
      bindings: [{ host, status: "ACTIVE", vif_type: "ovs", profile }],
      binding_levels: [{ host, level: 0, segment: segmentOf(netOf(id)) }],
    };
  };
  const living = (ids = GUESTS) => ids.filter((id) => !world.guests[id].isDeleted);

  function dhcpNetwork(net: number) {
    const id = `net${net}`;
    const own = port(`dhcp${net}`, net, 2, { device_owner: "network:dhcp", device_id: dhcpDeviceId("n1", id) });
    const ports = [own, ...living().flatMap((one) => (netOf(one) === net ? guest(one) : []))];
    const { dhcp } = world.networks[net];
    const admin_state_up = dhcp === "served" || "nonsense";
    return dhcp === "elsewhere" ? null : { id, admin_state_up, dns_domain: "a.org.", subnets: subnetsOf(net), ports };
  }

  function router(id: string) {
    const { kind, networks, hasGateway, status, nexthop, floating, withSnat, forwarded } = world.routers[id];
    const at = ROUTERS.indexOf(id);
    const distributed = kind === "distributed";
    const own = (net: number, owner: string, last = 3 + at, name = `${id}-${net}`) => {
      const [first, ...extra_subnets] = subnetsOf(net);
      const fields = { device_owner: `network:${owner}`, device_id: id, status, subnets: [first], extra_subnets };
      return port(name, net, last, { ...fields, revision_number: revisions.get(id) ?? 1 });
    };
    const fip = (name: string, last: number) => ({
      id: `${id}-${name}`,
      floating_network_id: `net${EXTERNAL}`,
      floating_ip_address: `${prefixOf(EXTERNAL)}.${last}`,
    });
    const fipGateway = { ...own(EXTERNAL, "floatingip_agent_gateway", 9, "fg"), device_id: "agent" };
    return {
      id,
      distributed,
      gw_port_host: withSnat ? "n1" : "n2",
      routes: kind === "unreadable" ? 7 : [{ destination: "10.9.0.0/16", nexthop }],
      gw_port: hasGateway ? own(EXTERNAL, "router_gateway") : null,
      _interfaces: networks.map((net) => own(net, distributed ? "router_interface_distributed" : "router_interface")),
      _floatingip_agent_interfaces: distributed ? [{ ...fipGateway, status: "ACTIVE", revision_number: 1 }] : [],
      _floatingips: floating.map((vm) => ({
        ...fip(vm, 100 + GUESTS.indexOf(vm)),
        port_id: vm,
        fixed_ip_address: guest(vm).fixed_ips[0].ip_address,
        port_details: guest(vm),
        host: world.guests[vm].host,
        dvr_snat_bound: withSnat,
      })),
      _pf_floatingips: forwarded.length > 0 ? [fip("shared", 200 + at)] : [],
      ...(kind.startsWith("ha") && { ha: true, ha_vr_id: 1 + at }),
      ...(kind === "ha" && { _ha_interface: own(HA, "router_ha_interface") }),
    };
  }
  const hosted = () => ROUTERS.filter((id) => world.routers[id].kind !== "elsewhere");

  const forwardingsOf = (id: string) =>
    world.routers[id].forwarded.map((vm) => ({
      id: `${id}-to-${vm}`,
      floatingip_id: `${id}-shared`,
      protocol: "tcp",
      external_port_range: `${80 + (GUESTS.indexOf(vm) % 3)}:${80 + (GUESTS.indexOf(vm) % 3)}`,
      internal_port_id: vm,
      internal_ip_address: guest(vm).fixed_ips[0].ip_address,
      internal_port_range: "22:22",
    }));

  function groupInfo({ devices }) {
    const ids = [...new Set<string>(devices.flatMap((id) => world.guests[id].groups))];
    const rulesOf = ({ stateful, remotes }) =>
      remotes.map((remote) => ({
        direction: "ingress",
        ethertype: "IPv4",
        stateful,
        [remote === "addresses" ? "remote_address_group_id" : "remote_group_id"]: remote,
      }));
    const members = Object.entries<{ members: string[] }>({ ...world.groups, addresses: world.groups.g0 });
    return {
      security_groups: Object.fromEntries(ids.map((id) => [id, rulesOf(world.groups[id])])),
      sg_member_ips: Object.fromEntries(members.map(([id, group]) => [id, { IPv4: group.members }])),
    };
  }

  /** Answers `bulk_pull` from these objects. */
  const pull =
    (name: string, objects: () => object[]) =>
    ({ filter_kwargs }) =>
      objects()
        .filter((one) => Object.entries<unknown[]>(filter_kwargs).every(([key, values]) => values.includes(one[key])))
        .map((one) => versioned(name, one));

  /** What the agents have told the server. */
  const reports: object[] = [];
  const report = (args: object) => reports.push(args) && {};
  const table = {
    report_state: "alive",
    has_alive_neutron_server: isNucleon ? "nucleon" : true,
    get_host_roles: [{ host: "n3", roles: ["l3"], local_ip: ENDPOINTS[1] }],
    tunnel_sync: { tunnels: [{ ip_address: ENDPOINTS[0], host: "n2" }] },
    get_dvr_mac_address_by_host: {},
    get_dvr_mac_address_list: [{ host: "n1", mac_address: "fa:16:3f:00:00:01" }],
    Network: pull("Network", () =>
      IDS.networks.map((net) => {
        const { mtu, policy } = world.networks[net];
        return { id: `net${net}`, mtu, qos_policy_id: policy, segments: [segmentOf(net)] };
      }),
    ),
    Subnet: pull("Subnet", () => IDS.networks.flatMap(subnetsOf)),
    Port: pull("Port", () => living().map(guestObject)),
    QosPolicy: pull("QosPolicy", () => [{ id: "p0", rules: [versioned("QosMinimumBandwidthRule", {})] }]),
    PortForwarding: pull("PortForwarding", () => ROUTERS.flatMap(forwardingsOf)),
    security_group_info_for_devices: groupInfo,
    get_active_networks_info: () => INNER.flatMap((net) => dhcpNetwork(net) ?? []),
    get_network_info: ({ network_id }) => dhcpNetwork(Number(network_id.at(-1))),
    get_router_ids: hosted,
    sync_routers: ({ router_ids }) => hosted().flatMap((id) => (router_ids.includes(id) ? router(id) : [])),
    get_ports_by_subnet: ({ subnet_id }) =>
      living().flatMap((id) => (`sub${netOf(id)}` === subnet_id ? guest(id) : [])),
    get_sync_data_metering: () =>
      ROUTERS.filter((id) => world.routers[id].isMetered).map((id) => ({
        id,
        _metering_labels: [{ id: "label", shared: true, rules: [] }],
      })),
    update_device_list: report,
    dhcp_ready_on_ports: report,
    update_floatingip_statuses: report,
    delete_agent_gateway_port: report,
    update_all_ha_network_port_statuses: null,
  };

  function messagesOf({ kind, id, at }): [topic: string, method: string, args: object][] {
    const net = kind === "networks" || kind === "arp" ? id : netOf(id);
    const network = { id: `net${net}` };
    const { mac_address, fixed_ips } = GUESTS.includes(id) ? guest(id) : port(id, net, id === "r0" ? 3 : 50, {});
    const fdb = "q-agent-notifier-l2population-update";
    switch (kind) {
      case "networks":
        return [
          ["q-agent-notifier-network-update", "network_update", { network }],
          ["dhcp_agent", "network_update_end", { payload: { network: { id: `net${net % INNER.length}` } } }],
        ];
      case "guests":
        return [
          ["q-agent-notifier-port-update", "port_update", { port: guest(id) }],
          world.guests[id].isDeleted
            ? ["dhcp_agent", "port_delete_end", { payload: { port_id: id } }]
            : ["dhcp_agent", "port_update_end", { payload: { port: guest(id) } }],
        ];
      case "routers":
        return ["l3_agent", "metering_agent"].map((topic) => [topic, "routers_updated", { routers: [id] }]);
      case "groups":
        return [["q-agent-notifier-security_group-update", "security_groups_rule_updated", { security_groups: [id] }]];
      case "add":
      case "remove": {
        const entries = [
          ["00:00:00:00:00:00", "0.0.0.0"],
          [mac_address, fixed_ips[0].ip_address],
        ];
        return [[fdb, `${kind}_fdb_entries`, { fdb_entries: { [network.id]: { ports: { [at]: entries } } } }]];
      }
      case "roam":
        return [[fdb, "update_ha_port", { network_id: network.id, mac_address, endpoints: [at] }]];
      case "tunnel":
        return id === 0
          ? [["q-agent-notifier-tunnel-delete", "tunnel_delete", { tunnel_ip: ENDPOINTS[0], tunnel_type: "vxlan" }]]
          : [["q-agent-notifier-tunnel-update", "tunnel_update", { tunnel_ip: ENDPOINTS[1], tunnel_type: "vxlan" }]];
      case "arp":
        return [["l3_agent", "add_arp_entry", { payload: { arp_table: { ...fixed_ips[0], mac_address } } }]];
      default:
        return [];
    }
  }

  function happen(event) {
    if (event.fields) {
      Object.assign(world[event.kind][event.id], event.fields);
      revisions.set(event.id, ++revision);
    }
    return messagesOf(event);
  }

  return { table, reports, happen };
}
