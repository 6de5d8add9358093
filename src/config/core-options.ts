import { as, option } from "./option.ts";
import { asBondModes, asUplinks } from "./uplinks.ts";

export const TUNNEL_TYPES = ["vxlan", "gre", "geneve"] as const;
export type TunnelType = (typeof TUNNEL_TYPES)[number];

const physnet = as.matching(/^[\w.-]{1,64}$/, "a physical network's name");
export const asDomain = as.matching(/^([a-z0-9_]([a-z0-9_-]{0,62})\.?)*$/i, "a DNS name");

/** The options that the core or several features read. A feature declares the rest itself. */
export const opt = {
  host: option(
    "DEFAULT.host",
    as.optional(as.matching(/^[^\s\p{Cc}]{1,255}$/u, "a host name")),
    "",
    "This node's name; by default the machine's host name.",
  ),
  statePath: option(
    "DEFAULT.state_path",
    as.optional(as.path),
    "",
    "Where daemons keep their files; by default /var/lib/neutron.",
  ),
  baseMac: option("DEFAULT.base_mac", as.mac, "fa:16:3e:00:00:00", "The prefix of derived MAC addresses."),
  physnetMtu: option(
    "DEFAULT.global_physnet_mtu",
    as.integer(576, 65535),
    "1500",
    "The underlay's MTU, from which a network's default and largest MTU follow.",
  ),
  agentMode: option(
    "DEFAULT.agent_mode",
    as.optional(as.oneOf("legacy", "dvr", "dvr_snat", "dvr_no_external")),
    "",
    "The node's part in distributed routing; by default it follows from its roles.",
  ),
  l3Ha: option("DEFAULT.l3_ha", as.boolean, "false", "Whether a router that does not say is an HA router."),
  maxL3Agents: option(
    "DEFAULT.max_l3_agents_per_router",
    as.integer(0, 1000),
    "3",
    "How many l3 hosts an HA router stands on; 0 for all.",
  ),
  externalBridge: option(
    "DEFAULT.external_network_bridge",
    as.optional(as.device),
    "",
    "Plug routers' gateways straight into this bridge.",
  ),

  ovsdbConnection: option(
    "ovs.ovsdb_connection",
    as.optional(as.matching(/^(unix:\/.+|tcp:(\[[0-9a-f:]+\]|[\w.-]+):\d{1,5})$/i, "unix:/PATH or tcp:HOST:PORT")),
    "",
    "The switch's database; by default its local socket.",
  ),
  ovsdbTimeout: option("ovs.ovsdb_timeout", as.integer(1, 3600), "30", "Seconds to wait for the switch.", {
    aliases: ["DEFAULT.ovs_vsctl_timeout"],
  }),
  datapathType: option(
    "ovs.datapath_type",
    as.optional((text) => as.matching(/^[\w-]+$/, "a datapath type, such as system or netdev")(text.toLowerCase())),
    "",
    "The bridges' datapath; by default that of an existing br-int, or else system.",
  ),
  integrationBridge: option("ovs.integration_bridge", as.device, "br-int", "The bridge that guests plug into.", {
    aliases: ["DEFAULT.ovs_integration_bridge"],
  }),
  policyBridge: option(
    "ovs.policy_bridge",
    as.optional(as.device),
    "",
    "A bridge in front of br-int, such as br-ply, that guests plug into instead.",
  ),
  tunnelBridge: option("ovs.tunnel_bridge", as.device, "br-tun", "The bridge that holds the tunnels."),
  intPeerPatchPort: option("ovs.int_peer_patch_port", as.device, "patch-tun", "br-int's port towards br-tun."),
  tunPeerPatchPort: option("ovs.tun_peer_patch_port", as.device, "patch-int", "br-tun's port towards br-int."),
  localIp: option("ovs.local_ip", as.optional(as.ip), "", "This node's tunnel endpoint."),
  bridgeMappings: option("ovs.bridge_mappings", as.mapping(physnet, as.device), "", "PHYSNET:BRIDGE pairs."),
  uplinks: option(
    "ovs.uplinks",
    asUplinks,
    "",
    "BRIDGE:DEVICE pairs: the NIC of each physical bridge. Several, as in br-ex:eth1,eth2, make a bond.",
  ),
  bondModes: option(
    "ovs.bond_modes",
    asBondModes,
    "",
    "BRIDGE:MODE pairs: lacp, or active-backup, which is the default and needs nothing of the switch.",
  ),

  rootHelper: option("agent.root_helper", as.command, "", "The prefix for commands when not root, such as sudo.", {
    aliases: ["DEFAULT.root_helper"],
  }),
  forceRoot: option(
    "DEFAULT.ip_lib_force_root",
    as.boolean,
    "false",
    "Send every command through root_helper, reads too, even as root.",
    { aliases: ["agent.ip_lib_force_root"] },
  ),
  tunnelTypes: option(
    "agent.tunnel_types",
    as.list(as.oneOf(...TUNNEL_TYPES)),
    "",
    "The tunnels that this node carries.",
  ),
  l2Population: option(
    "agent.l2_population",
    as.boolean,
    "false",
    "Program remote ports' MACs as FDB entries, instead of learning them.",
  ),
  arpResponder: option(
    "agent.arp_responder",
    as.boolean,
    "false",
    "Answer ARP for remote ports locally; needs l2_population.",
  ),
  distributedRouting: option(
    "agent.enable_distributed_routing",
    as.boolean,
    "false",
    "Route for local guests on this node.",
  ),
  dvrMac: option("agent.dvr_mac", as.optional(as.mac), "", "This node's DVR MAC; by default derived from its name."),
  dvrBaseMac: option("agent.dvr_base_mac", as.mac, "fa:16:3f:00:00:00", "The prefix of DVR MACs.", {
    aliases: ["DEFAULT.dvr_base_mac"],
  }),
  driftCheckInterval: option(
    "agent.drift_check_interval",
    as.integer(0, 604800),
    "900",
    "Seconds between a daemon's comparisons of every object with the host; 0 for never.",
  ),
  extensions: option("agent.extensions", as.list(as.text), "", "Agent extensions.", { additive: true }),
};
