import { as, option } from "nucleon/internal";

export const bridgeOptions = {
  pipeline: option("agent.pipeline", as.oneOf("standard", "vpc"), "standard", "The set of flow tables."),
  useVeth: option(
    "ovs.use_veth_interconnection",
    as.boolean,
    "false",
    "Join br-int and the physical bridges with veths instead of patch ports.",
  ),
  useLinuxBridge: option(
    "ovs.use_dpdk_linux_bridge",
    as.boolean,
    "false",
    "With a DPDK datapath, join them with internal ports on the Linux bridge br_dpdk_linux.",
  ),
  vethMtu: option(
    "agent.veth_mtu",
    as.integer(68, 65535),
    "1600",
    "The MTU of those veths or internal ports, unless a network on the bridge has a larger one.",
  ),
  macTableSize: option(
    "ovs.bridge_mac_table_size",
    as.integer(1, 2 ** 31 - 1),
    "50000",
    "The most MACs that a bridge learns. Open vSwitch keeps it between 10 and 1,000,000.",
  ),
  controller: option(
    "ovs.controller",
    as.optional(
      as.matching(
        /^((tcp|ssl):(\[[0-9a-f:]+\]|[\w.-]+)(:\d{1,5})?|unix:\/[\w./-]+)$/i,
        "tcp:HOST:PORT, ssl:HOST:PORT or unix:/PATH",
      ),
    ),
    "",
    "An OpenFlow controller for every bridge. None is needed.",
  ),
  dropFlowsOnStart: option(
    "agent.drop_flows_on_start",
    as.boolean,
    "false",
    "Delete other programs' flows on `br setup`, `apply` and a daemon's start.",
  ),
};
