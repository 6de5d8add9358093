import { ovsState } from "./agent-states.ts";
import { asMember, del, get, knownAs, NOBODY, post, put, raw, report } from "./conversation.ts";

const port = (keep: string, fields: object = {}) => post("ports", { network_id: "$carrier", ...fields }, keep);
const vlan = (port_id: string, segmentation_id: unknown) => ({ port_id, segmentation_type: "vlan", segmentation_id });
const add = (...sub_ports: object[]) => raw("PUT", "trunks/$trunk/add_subports", { sub_ports });
const remove = (...sub_ports: object[]) => raw("PUT", "trunks/$trunk/remove_subports", { sub_ports });
const bind = (name: string, host: string) => put(`ports/${name}`, { "binding:host_id": host });
const BOUND = "only nucleon has bound_drivers";
const PROVIDER = { "provider:network_type": "vlan", "provider:physical_network": "physnet1" };

export const trunks = [
  report(ovsState("t1")),
  post("networks", { name: "carrier", mtu: 1400 }, "carrier"),
  post("networks", { name: "wide", mtu: 1450 }, "wideNet"),
  post("networks", { ...PROVIDER, "provider:segmentation_id": 777, mtu: 1400 }, "lanNet"),
  ...["parent", "subA", "subB", "subC"].map((name) => port(name)),
  port("subUsed", { device_id: "vm" }),
  port("subWide", { network_id: "$wideNet" }),
  port("subLan", { network_id: "$lanNet" }),

  post("trunks", { name: "t", port_id: "$parent", sub_ports: [vlan("$subA", 7)] }, "trunk"),
  post("trunks", { port_id: "$parent" }),
  post("trunks", { port_id: "$subA" }),
  post("trunks", { port_id: NOBODY }),
  post("trunks", { name: "no parent" }),
  post("trunks", { port_id: "$subB", sub_ports: [vlan("$subB", 7)] }),
  post("trunks", { port_id: "$subB", sub_ports: [vlan("$subC", 7), vlan("$subC", 8)] }),
  post("trunks", { port_id: "$subB", status: "ACTIVE" }),
  put("trunks/$trunk", { name: "t1", description: "the firewall's" }),
  put("trunks/$trunk", { port_id: "$subB" }),
  put("trunks/$trunk", { sub_ports: [] }),
  get("trunks?port_id=$parent"),
  get(`trunks/${NOBODY}`),

  add(vlan("$subB", 8), { port_id: "$subLan", segmentation_type: "inherit" }),
  add(vlan("$subC", 8)),
  add(vlan("$subC", 4095)),
  add(vlan("$subC", "nine")),
  add(vlan("$subC", 9), vlan("$subUsed", 9)),
  add({ port_id: "$subC" }),
  add({ port_id: "$subC", segmentation_type: "inherit" }),
  add({ ...vlan("$subC", 9), segmentation_type: "vxlan" }),
  ...["$subA", "$parent", "$subUsed", "$subWide", NOBODY].map((id) => add(vlan(id, 9))),
  get("trunks/$trunk/get_subports"),
  get("ports/$parent"),
  knownAs(get("ports/$subA?fields=device_owner"), 'port.device_owner: Neutron "", nucleon "trunk:subport"'),
  remove({ port_id: "$subB" }, vlan("$subLan", 777)),
  remove({ port_id: "$subB" }),
  del("ports/$parent"),
  del("ports/$subA"),

  ...asMember("bob", get("trunks"), get("trunks/$trunk"), post("trunks", { port_id: "$subC" }), del("trunks/$trunk")),

  put("trunks/$trunk", { admin_state_up: false }),
  add(vlan("$subC", 9)),
  remove({ port_id: "$subA" }),
  del("trunks/$trunk"),
  put("trunks/$trunk", { admin_state_up: true }),

  knownAs(bind("$parent", "t1"), BOUND),
  del("trunks/$trunk"),
  knownAs(bind("$subC", "t1"), BOUND),
  post("trunks", { port_id: "$subC" }),
  bind("$parent", ""),
  del("trunks/$trunk"),
  del("ports/$subA"),
];
