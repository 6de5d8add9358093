import { dhcpState, l3State, ovsState } from "./agent-states.ts";
import { del, get, knownAs, NOBODY, onlyNeutron, post, put, raw, report } from "./conversation.ts";
import { subnet } from "./core-steps.ts";

const host = (agent: string, network_id: string) => raw("POST", `agents/${agent}/dhcp-networks`, { network_id });
const BINDING = "fields=status&fields=binding:host_id&fields=binding:vif_type&fields=binding:vif_details";

export const agents = [
  report(ovsState("h1")),
  report(ovsState("h1")),
  report(dhcpState("h1")),
  get("agents?binary=neutron-openvswitch-agent", "ovs"),
  get("agents?agent_type=DHCP+agent&host=h1", "dhcp"),
  get("agents?alive=false"),
  put("agents/$ovs", { description: "rack 4" }),
  put("agents/$ovs", { host: "h2" }),
  get("availability_zones"),

  post("networks", { name: "late" }, "late"),
  post("subnets", subnet("$late", "10.0.20."), "late4"),
  knownAs(
    post("ports", { network_id: "$late", device_owner: "compute:nova", "binding:host_id": "h1" }, "bound"),
    "only nucleon has bound_drivers",
  ),
  get(`ports/$bound?${BINDING}`),
  put("ports/$bound", { mac_address: "02:00:00:00:00:99" }),
  put("ports/$bound", { "binding:host_id": "h2" }),
  get(`ports/$bound?${BINDING}`),
  post("ports", { network_id: "$vlan", "binding:host_id": "h1" }),

  onlyNeutron(get("networks/$late/dhcp-agents"), "resource_versions"),
  get("networks/$late?fields=availability_zones"),
  host("$dhcp", "$late"),
  host("$ovs", "$late"),
  host("$dhcp", NOBODY),
  del("agents/$dhcp/dhcp-networks/$late"),
  del("agents/$dhcp/dhcp-networks/$late"),
  get("networks/$late/dhcp-agents"),
  host("$dhcp", "$late"),
  put("agents/$dhcp", { admin_state_up: false }),
  host("$dhcp", "$vlan"),

  report(l3State("h1")),
  get("agents?agent_type=L3+agent", "l3"),
  raw("POST", "agents/$dhcp/l3-routers", { router_id: "$dvr" }),
  raw("POST", "agents/$l3/l3-routers", { router_id: "$dvr" }),
  raw("POST", "agents/$l3/l3-routers", { router_id: NOBODY }),
  knownAs(post("routers", { name: "placed" }, "placed"), "only nucleon has availability_zones.0"),
  raw("PUT", "routers/$placed/add_router_interface", { subnet_id: "$late4" }),
  onlyNeutron(get("routers/$placed/l3-agents"), "resource_versions"),
  del("agents/$l3/l3-routers/$placed"),
  get("routers/$placed/l3-agents"),

  knownAs(post("routers", { name: "pair", ha: true }, "pair"), "only nucleon has availability_zones.0"),
  onlyNeutron(get("routers/$pair/l3-agents"), "resource_versions"),
  knownAs(get("routers?ha=true&fields=name"), "Neutron 400 HTTPBadRequest, nucleon 200"),
  put("routers/$pair", { ha: false }),
  put("routers/$pair", { ha: "sometimes" }),
  raw("POST", "agents/$l3/l3-routers", { router_id: "$pair" }),
  put("routers/$pair", { admin_state_up: false }),
  put("routers/$pair", { ha: false, admin_state_up: true }),
  del("agents/$l3/l3-routers/$pair"),
  get("routers/$pair/l3-agents"),
  del("routers/$pair"),

  del("agents/$dhcp"),
  get("agents/$dhcp"),
];
