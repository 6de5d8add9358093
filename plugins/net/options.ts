import { as, type Node, option } from "nucleon/internal";

export const tunnelOptions = {
  dontFragment: option("agent.dont_fragment", as.boolean, "true", "Set the DF bit on tunnel packets."),
  checksum: option("agent.tunnel_csum", as.boolean, "false", "Put a checksum on tunnel packets."),
  vxlanPort: option("agent.vxlan_udp_port", as.integer(1, 65535), "4789", "The UDP port of VXLAN."),
  dscp: option("agent.dscp", as.optional(as.integer(0, 63)), "", "The DSCP mark of tunnel packets."),
  inheritsDscp: option(
    "agent.dscp_inherit",
    as.boolean,
    "false",
    "Give a tunnel packet the DSCP mark of the packet inside, whatever dscp says.",
  ),
};

/** The options of a tunnel's interface that set its outer IP header, in either pipeline. */
export function outerHeaderOf(node: Node): Record<string, string> {
  const dscp = node.option(tunnelOptions.dscp);
  const tos = node.option(tunnelOptions.inheritsDscp) ? "inherit" : dscp && String(dscp << 2);
  return { df_default: String(node.option(tunnelOptions.dontFragment)), ...(tos ? { tos } : {}) };
}
