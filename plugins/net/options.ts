import { as, option } from "nucleon/internal";

export const tunnelOptions = {
  dontFragment: option("agent.dont_fragment", as.boolean, "true", "Set the DF bit on tunnel packets."),
  checksum: option("agent.tunnel_csum", as.boolean, "false", "Put a checksum on tunnel packets."),
  vxlanPort: option("agent.vxlan_udp_port", as.integer(1, 65535), "4789", "The UDP port of VXLAN."),
};
