// What agents report of themselves.

export const ovsState = (host: string, configurations: object = {}) => ({
  agent_type: "Open vSwitch agent",
  binary: "neutron-openvswitch-agent",
  topic: "N/A",
  host,
  configurations: {
    tunnel_types: ["vxlan"],
    tunneling_ip: "198.51.100.11",
    bridge_mappings: {},
    integration_bridge: "br-int",
    ovs_hybrid_plug: false,
    ...configurations,
  },
});

export const dhcpState = (host: string) => ({
  agent_type: "DHCP agent",
  binary: "neutron-dhcp-agent",
  topic: "dhcp_agent",
  host,
  availability_zone: "nova",
  configurations: {},
});

export const l3State = (host: string, agent_mode = "legacy") => ({
  agent_type: "L3 agent",
  binary: "neutron-l3-agent",
  topic: "l3_agent",
  host,
  availability_zone: "nova",
  configurations: { agent_mode },
});
