// The agents of a node n1, and a server that answers from a table.
import { Config, emptyModel, type Facts, type Model, noFacts, Problems, render } from "nucleon/internal";
import { AgentSet } from "../../../../plugins/rpc/agents/agent-set.ts";
import { AGENT_NAMES, type AgentName, dhcpDeviceId, MemoryTransport, Topic } from "../../../../plugins/rpc/index.ts";
import { loadWires } from "../../../../plugins/rpc/wire/adapter.ts";
import { engine } from "../../support/cloud.ts";

export const portBody = (id: string, last: number, fields: object = {}) => ({
  id,
  network_id: "net",
  project_id: "project",
  mac_address: `fa:16:3e:00:00:${String(last).padStart(2, "0")}`,
  fixed_ips: [{ subnet_id: "sub", ip_address: `10.0.0.${last}` }],
  device_owner: "compute:nova",
  device_id: `vm-${id}`,
  status: "ACTIVE",
  revision_number: 5,
  ...fields,
});

export const versioned = (name: string, data: object) => ({
  "versioned_object.name": name,
  "versioned_object.data": data,
});

const SEGMENT = versioned("NetworkSegment", { network_type: "vxlan", segmentation_id: 77 });
export const SUBNET = { id: "sub", network_id: "net", cidr: "10.0.0.0/24", gateway_ip: "10.0.0.1", enable_dhcp: true };

export const boundPort = (id: string, last: number, host: string, fields: object = {}) =>
  versioned("Port", {
    ...portBody(id, last),
    security_group_ids: ["group"],
    qos_policy_id: "policy",
    allowed_address_pairs: [{ ip_address: "10.0.0.128/25", mac_address: "fa:16:3e:00:01:01" }],
    bindings: [versioned("PortBinding", { host, status: "ACTIVE", vif_type: "ovs", profile: "{}" })],
    binding_levels: [versioned("PortBindingLevel", { host, level: 0, segment: SEGMENT })],
    ...fields,
  });

/** By method, or for `bulk_pull` by type. */
export const answers = () => ({
  report_state: "alive",
  has_alive_neutron_server: true,
  tunnel_sync: { tunnels: [{ ip_address: "192.0.2.2", host: "n2" }] },
  Agent: [versioned("Agent", { host: "n2", configurations: '{"tunneling_ip": "192.0.2.2"}' })],
  Network: [versioned("Network", { id: "net", admin_state_up: true, mtu: 1450, segments: [SEGMENT] })],
  Subnet: [versioned("Subnet", SUBNET)],
  Port: [boundPort("near", 10, "n1"), boundPort("far", 11, "n2")],
  QosPolicy: [
    versioned("QosPolicy", { id: "policy", rules: [versioned("QosBandwidthLimitRule", { max_kbps: 1000 })] }),
  ],
  security_group_info_for_devices: {
    security_groups: {
      group: [
        { direction: "ingress", ethertype: "IPv4", protocol: "tcp", port_range_min: 22, port_range_max: 23 },
        { direction: "ingress", ethertype: "IPv4", remote_group_id: "group" },
      ],
    },
    sg_member_ips: { group: { IPv4: [["10.0.0.11", null]] } },
  },
  get_active_networks_info: [
    {
      id: "net",
      admin_state_up: true,
      subnets: [SUBNET],
      ports: [
        portBody("dhcp", 2, { device_owner: "network:dhcp", device_id: dhcpDeviceId("n1", "net") }),
        portBody("near", 10, { extra_dhcp_opts: [{ opt_name: "mtu", opt_value: "1400" }], dns_name: "near" }),
        portBody("far", 11),
      ],
    },
  ],
  get_router_ids: ["router"],
  sync_routers: [
    {
      id: "router",
      routes: [{ destination: "10.9.0.0/16", nexthop: "10.0.0.10" }],
      _interfaces: [
        portBody("inner", 1, { device_owner: "network:router_interface", device_id: "router", subnets: [SUBNET] }),
      ],
    },
  ],
  get_sync_data_metering: [
    {
      id: "router",
      _metering_labels: [
        {
          id: "label",
          rules: [{ id: "rule", metering_label_id: "label", direction: "egress", source_ip_prefix: "10.0.0.0/24" }],
        },
      ],
    },
  ],
});

export const PUBLIC = { id: "public", network_id: "ext", cidr: "203.0.113.0/24", gateway_ip: "203.0.113.1" };
export const FLOATING = "203.0.113.9";
export const FIP = {
  id: "fip",
  floating_network_id: "ext",
  floating_ip_address: FLOATING,
  fixed_ip_address: "10.0.0.10",
};
export const GATEWAY = {
  network_id: "ext",
  device_owner: "network:router_gateway",
  device_id: "router",
  fixed_ips: [{ subnet_id: "public", ip_address: "203.0.113.5" }],
};

/** The router has a gateway, and a floating IP for the VM `near`. */
export function routed(fields: object = {}) {
  const table = answers();
  const segments = [versioned("NetworkSegment", { network_type: "vxlan", segmentation_id: 78 })];
  const gw_port = portBody("gw", 5, { ...GATEWAY, subnets: [PUBLIC] });
  const reported: object[] = [];
  return {
    ...table,
    Network: [...table.Network, versioned("Network", { id: "ext", segments })],
    Subnet: [...table.Subnet, versioned("Subnet", PUBLIC)],
    sync_routers: [{ ...table.sync_routers[0], gw_port, _floatingips: [{ ...FIP, port_id: "near" }], ...fields }],
    update_floatingip_statuses: ({ fip_statuses }) => void reported.push(fip_statuses),
    update_device_list: {},
    dhcp_ready_on_ports: null,
    reported,
  };
}

const OPTIONS = {
  "DEFAULT.host": "n1",
  "ovs.local_ip": "192.0.2.1",
  "agent.tunnel_types": "vxlan",
  "agent.l2_population": "true",
  "agent.extensions": "qos",
  "securitygroup.firewall_driver": "openvswitch",
};

const OTHER_CALLS = [
  "bulk_pull",
  "get_network_info",
  "get_ports",
  "create_dhcp_port",
  "update_dhcp_port",
  "release_dhcp_port",
];

/** The node before the agents start. */
interface Start {
  checking?: boolean;
  agents?: AgentName[];
  options?: Record<string, string | undefined>;
  model?: Model;
  /** Ports that Neutron's agent has wired. */
  wired?: string[];
  shared?: Facts["shared"];
  namespaces?: string[];
  /** Messages that wait in the queue, as topic, method and arguments. */
  backlog?: [string, string, Record<string, unknown>][];
}

/** An answer may be a function of the call's arguments. */
export async function agentsOf(table: Record<string, unknown> = answers(), start: Start = {}) {
  const { checking = false, model = emptyModel(), wired = [], shared = new Map(), backlog = [] } = start;
  const log: string[] = [];
  const calls: string[] = [];
  const transport = new MemoryTransport((line) => log.push(line));
  const answer = (args, { method }) => {
    calls.push(method);
    const entry = table[args.resource_type ?? method];
    return typeof entry === "function" ? entry(args) : entry;
  };
  const methods = Object.fromEntries([...Object.keys(table), ...OTHER_CALLS].map((name) => [name, answer]));
  for (const topic of Object.values(Topic)) await transport.serve({ topic, host: "ctl", methods });

  const settings = Object.entries({ ...OPTIONS, ...start.options }).flatMap(([key, value]) =>
    value === undefined ? [] : { key, value, origin: "flag" },
  );
  const facts = { ...noFacts(), shared, namespaces: new Map(start.namespaces?.map((name) => [name, {} as never])) };
  const tap = { name: "tap", uuid: "tap", bridge: "br-int", portId: "near", ofport: 3, type: "", fields: {} };
  const devices = [tap, ...wired.map((id, at) => ({ ...tap, name: id, uuid: id, portId: id, ofport: 4 + at, tag: 1 }))];
  facts.switch = { ...facts.switch, ports: new Map(devices.map((device) => [device.name, device as never])) };
  let node = engine.nodeOf({ model: { ...model, settings }, config: new Config(settings) }, facts);
  const found = node;
  const agentSet = new AgentSet({
    names: start.agents ?? AGENT_NAMES,
    wires: await loadWires(),
    engine,
    transport,
    log: { info: () => {}, warn: (line) => log.push(line) },
    checking,
    node,
    switchInfo: { datapathType: "system", capabilities: { datapath_types: [], iface_types: [] }, hybridPlug: false },
  });
  await agentSet.subscribe();

  /** Does what a pass does, short of the host. */
  async function pass() {
    for (let turn = 0; turn < 2; turn++) {
      await new Promise(setImmediate);
      await agentSet.drain().catch(() => {});
    }
    const problems = new Problems();
    const { edit, onApplied } = agentSet.snapshot(node);
    node = engine.nodeOf(engine.propose(node.model, { config: {}, edit }, problems), facts, problems);
    const outcome = { node, desired: render(engine.features, node), failures: [], setAside: [] };
    return {
      ...outcome,
      cloud: node.cloud,
      warnings: problems.warnings,
      tell: (more = {}) => onApplied({ ...outcome, ...more }),
    };
  }
  const send = (topic: string, method: string, args) => transport.cast({ topic, fanout: true }, method, args);
  for (const message of backlog) await send(...message);
  await new Promise(setImmediate);
  await agentSet.drain();
  agentSet.resync();
  return { found, agentSet, transport, table, calls, log, pass, send, first: await pass() };
}
