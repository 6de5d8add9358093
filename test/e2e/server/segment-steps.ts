import { ovsState } from "./agent-states.ts";
import { asMember, del, get, knownAs, NOBODY, post, put, report } from "./conversation.ts";
import { subnet } from "./core-steps.ts";

const vlan = (physical_network: string, segmentation_id?: number) => ({
  network_type: "vlan",
  physical_network,
  segmentation_id,
});
const asProvider = (segment: object) =>
  Object.fromEntries(Object.entries(segment).map(([name, value]) => [`provider:${name}`, value]));
const segment = (fields: object, keep?: string) => post("segments", { network_id: "$racks", ...fields }, keep);
const onRack = (rack: number, segment_id: string | undefined, keep?: string) =>
  post("subnets", subnet("$racks", `10.14.${rack}.`, { segment_id }), keep);
const port = (fields: object, keep?: string) => post("ports", { network_id: "$racks", ...fields }, keep);
const bind = (name: string, host: string) => put(`ports/${name}`, { "binding:host_id": host });
const inRack = (host: string, ...physnets: string[]) =>
  report(ovsState(host, { bridge_mappings: Object.fromEntries(physnets.map((name) => [name, `br-${name}`])) }));
const BOUND = "only nucleon has bound_drivers";

export const segments = [
  inRack("r1", "rack1"),
  inRack("r2", "rack2"),
  inRack("r12", "rack1", "rack2"),
  inRack("r0", "physnet1"),

  post("networks", asProvider(vlan("rack1", 701)), "racks"),
  get("segments?network_id=$racks", "rack1"),
  post("subnets", subnet("$racks", "10.14.1."), "rack1v4"),
  put("subnets/$rack1v4", { segment_id: "$rack1" }),
  segment({ name: "second", ...vlan("rack2", 702) }, "rack2"),
  segment(vlan("rack2", 702)),
  segment(vlan("nowhere", 702)),
  segment({ network_type: "vlan", segmentation_id: 702 }),
  segment({ physical_network: "rack2" }),
  segment({ ...vlan("rack2", 703), network_id: NOBODY }),
  put("segments/$rack2", { name: "rack 2", description: "by the door" }),
  put("segments/$rack2", { segmentation_id: 703 }),
  get("segments?physical_network=rack2"),
  get(`segments/${NOBODY}`),
  get("networks/$racks"),
  ...asMember("alice", get("segments"), get("segments/$rack2")),

  onRack(2, undefined),
  onRack(2, "$rack2", "rack2v4"),
  get("subnets/$rack1v4"),
  put("subnets/$rack1v4", { gateway_ip: "10.14.1.254" }),
  put("subnets/$rack1v4", { host_routes: [{ destination: "10.14.0.0/16", nexthop: "10.14.1.9" }] }),
  put("subnets/$rack2v4", { segment_id: "$rack1" }),
  get("subnets?segment_id=$rack2"),
  post("networks", { segments: [vlan("rack1", 711), vlan("rack2", 712)].map(asProvider) }, "wide"),
  post("networks", { ...asProvider(vlan("rack1", 721)), segments: [asProvider(vlan("rack2", 722))] }),
  post("subnets", subnet("$wide", "10.14.9.", { segment_id: "$rack2" })),
  post("subnets", subnet("$wide", "10.14.9."), "wide4"),
  get("segments?segmentation_id=712", "wide2"),
  put("subnets/$wide4", { segment_id: "$wide2" }),

  port({}, "waiting"),
  port({ fixed_ips: [] }),
  port({ fixed_ips: [{ subnet_id: "$rack1v4" }, { subnet_id: "$rack2v4" }] }),
  port({ fixed_ips: [{ ip_address: "10.14.1.9" }] }, "placed"),
  port({ "binding:host_id": "r0" }),
  port({ "binding:host_id": "r12" }),
  port({ "binding:host_id": "r2", fixed_ips: [{ subnet_id: "$rack1v4" }] }),
  port({ "binding:host_id": "r2", fixed_ips: [{ ip_address: "10.14.1.8" }] }),
  knownAs(port({ "binding:host_id": "r1" }), BOUND),
  bind("$waiting", "r0"),
  knownAs(bind("$waiting", "r2"), BOUND),
  bind("$waiting", "r1"),
  bind("$placed", "r2"),
  knownAs(bind("$placed", "r1"), BOUND),

  del("segments/$rack2"),
  del("ports/$waiting"),
  del("subnets/$rack2v4"),
  del("segments/$rack2"),
  get("networks/$racks"),
  del("networks/$wide"),
  get("segments/$wide2"),
];
