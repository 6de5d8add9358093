import { chmodSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { findProgram } from "nucleon/internal";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { compareWithSwitch, type OptionSet, readCatalogue, uncoveredRows } from "../support/catalogue.ts";
import { Lab, type Machine } from "../support/lab.ts";

const rows = readCatalogue("vpc");

const OPTION_OF: Record<string, string> = {
  dvr: "enable_distributed_routing",
  arp_responder: "arp_responder",
  v2: "enable_vpc_v2",
  inat_enat: "enable_inat_enat",
  ifp_v6: "enable_ifp_v6",
  bum: "enable_bum",
  offline_switch: "offline_switch_on",
  single: "enable_single_vxlan_tunnel",
};

const DEFAULTS = {
  dvr_base_mac: "fa:16:3f:00:00:00",
  inat_vtep_mac: "fa:01:00:00:00:02",
  inat_vtep_ip: "172.28.0.2",
  enat_vtep_mac: "fa:01:00:00:00:03",
  enat_vtep_ip: "172.28.0.3",
  pod_fip_address: "100.64.0.0/10",
  exclude_relay_cidr: "100.125.0.0/16",
  endpoint_services_cidrs: "198.19.32.0/19",
  isolate_sys_security_cidrs: ["127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"],
  isolate_sys_security_cidrs_v6: [],
  isolate_tenant_cidrs: ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"],
  isolate_tenant_cidrs_v6: [],
};

const OTHER_VALUES = {
  dvr_base_mac: "fa:26:4f:00:00:00",
  inat_vtep_mac: "fa:02:00:00:00:12",
  inat_vtep_ip: "172.29.1.2",
  enat_vtep_mac: "fa:02:00:00:00:13",
  enat_vtep_ip: "172.29.1.3",
  pod_fip_address: "100.96.0.0/11",
  exclude_relay_cidr: "100.126.0.0/16",
  endpoint_services_cidrs: ["198.19.0.0/20", "198.19.128.0/20"],
  isolate_sys_security_cidrs: ["240.0.0.0/4"],
  isolate_sys_security_cidrs_v6: ["fe80::/10", "ff00::/8"],
  isolate_tenant_cidrs: ["10.128.0.0/9"],
  isolate_tenant_cidrs_v6: ["fc00::/7"],
};

const DVR_MAC = "fa:16:3f:00:00:11";

function scenario(words: string, values = {}) {
  const conditions = ["tunnels", "vxlan", ...words.split(" ").filter(Boolean)];
  const agent = {
    pipeline: "vpc",
    tunnel_types: ["vxlan", "gre", "geneve"].filter((type) => conditions.includes(type)),
    ...Object.fromEntries(conditions.flatMap((word) => (OPTION_OF[word] ? [[OPTION_OF[word], true]] : []))),
    ...(conditions.includes("l2gw") && { l2_gateway_ip: "4.13.30.2" }),
    ...values,
  };
  const set: OptionSet = {
    conditions,
    physicalBridges: ["br-ex", "br-lan"],
    values: { ...DEFAULTS, ...values, dvr_mac: DVR_MAC, l2_gateway_ip: "4.13.30.2", "vxlan-l2gw": "vxlan-040d1e02" },
  };
  return { name: words || "no option", agent, set };
}

const SCENARIOS = [
  scenario(""),
  scenario("dvr gre geneve arp_responder bum ifp_v6"),
  scenario("v2 l2gw offline_switch"),
  scenario("v2 dvr"),
  scenario("v2 dvr l2gw inat_enat ifp_v6 offline_switch", OTHER_VALUES),
  scenario("v2 dvr l2gw single"),
];

const cloudWith = (agent: object, ovs: object = {}) => ({
  config: { ovs: { datapath_type: "netdev", bridge_mappings: "physnet1:br-ex,physnet2:br-lan", ...ovs }, agent },
  hosts: [{ name: "n1", local_ip: "198.51.100.11", dvr_mac: DVR_MAC }],
});

let lab: Lab;
let n1: Machine;
const apply = (cloud: object, env = {}) => n1.tryNucleon(["apply", lab.file("cloud.yaml", cloud)], { env });

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1"], datapath: "netdev" });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

describe("the catalogue", () => {
  test("the option sets cover every row", () => {
    expect(
      uncoveredRows(
        rows,
        SCENARIOS.map(({ set }) => set),
      ),
    ).toEqual([]);
  });

  // Each starts from the one before, so a flow that outlives its option shows as extra.
  test.each(SCENARIOS)("the switch holds exactly its rows with: $name", async ({ agent, set }) => {
    expect(await apply(cloudWith(agent))).toMatchObject({ status: 0, changed: true });
    const { missing, extra } = await compareWithSwitch(rows, set, (...argv) => n1.run(argv));
    expect(missing).toEqual([]);
    expect(extra).toEqual(
      set.conditions.includes("offline_switch") ? [expect.stringMatching(/^br-tun table:10 .*learn\(table=20,/)] : [],
    );
    expect((await n1.run("ovs-vsctl list-br")).includes("br-router")).toBe(set.conditions.includes("v2"));
    expect(await apply(cloudWith(agent))).toMatchObject({ status: 0, changed: false });
  });

  test("the one tunnel port takes its endpoint and key from each packet", async () => {
    expect((await n1.run("ovs-vsctl list-ports br-tun")).split("\n")).toEqual(["patch-int", "vxlan-vtp"]);
    expect(await n1.run("ovs-vsctl get Interface vxlan-vtp type options")).toBe(
      'vxlan\n{csum="true", df_default="true", key=flow, local_ip="198.51.100.11", remote_ip=flow}',
    );
  });
});

describe("options that contradict each other", () => {
  const vpc = { pipeline: "vpc", tunnel_types: "vxlan" };
  const joined = { use_dpdk_linux_bridge: true, bridge_mappings: "physnet1:br-ex" };
  test.each([
    [["enable_vpc_v2", "standard"], { tunnel_types: "vxlan", enable_vpc_v2: true }, {}],
    [["vpc", "tunnel_types"], { ...vpc, tunnel_types: "gre" }, {}],
    [
      ["dvr_base_mac", " base_mac"],
      { ...vpc, enable_vpc_v2: true, enable_distributed_routing: true, dvr_base_mac: "fa:16:3e:00:00:00" },
      {},
    ],
    [["inat_vtep_mac", "enat_vtep_mac"], { ...vpc, enat_vtep_mac: "fa:01:00:00:00:02" }, {}],
    [["isolate_tenant_cidrs_v6", "IPv6 CIDR"], { ...vpc, isolate_tenant_cidrs_v6: "10.0.0.0/8" }, {}],
    [["use_dpdk_linux_bridge", "use_veth_interconnection"], vpc, { ...joined, use_veth_interconnection: true }],
    [["use_dpdk_linux_bridge", "datapath_type"], vpc, { ...joined, datapath_type: "system" }],
    [["use_dpdk_linux_bridge", "bridge_mappings"], vpc, { use_dpdk_linux_bridge: true }],
  ])("%j", async (names, agent, ovs) => {
    const { status, error } = await apply(cloudWith(agent, ovs));
    expect(status).toBe(2);
    for (const name of names) expect(error.message).toContain(name);
  });
});

describe("a vendor's switch", () => {
  const cloud = cloudWith({ pipeline: "vpc", tunnel_types: "vxlan", enable_ipv6: true, enable_ifp_v6: true });

  test("a stock switch gets the flows, and one warning", async () => {
    expect((await apply(cloud)).warnings).toEqual([expect.stringMatching(/enable_ipv6 and .*enable_ifp_v6.*vendor/)]);
    expect(await apply(cloud)).toMatchObject({ changed: false, warnings: [] });
    expect(await n1.run("ovs-vsctl get Bridge br-int other_config")).not.toContain("fwd_mode");
  });

  test("one that offers the commands gets each once, and again after its restart", async () => {
    const log = lab.file("vendor/calls", "");
    const standIn = lab.file(
      "vendor/ovs-appctl",
      `#!/bin/sh
case "$2" in
  list-commands) printf '  %s\\n' dpif-dpdk/ipv6_switch dpif-dpdk/component ext/route/create ext/route/local-ip/set ;;
  dpif-dpdk/*|ext/*) shift; echo "$@" >>'${log}'; exit ;;
esac
exec '${findProgram("ovs-appctl")}' "$@"
`,
    );
    chmodSync(standIn, 0o755);
    const env = { PATH: `${dirname(standIn)}:/run/lab/bin:${process.env.PATH}` };
    const calls = `dpif-dpdk/ipv6_switch enable
dpif-dpdk/component load arp
dpif-dpdk/component load route
dpif-dpdk/component load ifp
ext/route/create table_index=1 type=hash_ipv6
ext/route/local-ip/set 198.51.100.11
`;

    expect(await apply(cloud, env)).toMatchObject({ changed: true, warnings: [] });
    expect(await apply(cloud, env)).toMatchObject({ changed: false });
    expect(readFileSync(log, "utf8")).toBe(calls);
    expect(await n1.run("ovs-vsctl get Bridge br-int other_config:fwd_mode")).toBe("openflow");

    await n1.restartSwitch();
    await n1.nucleon("apply", { env });
    expect(readFileSync(log, "utf8")).toBe(calls + calls);
  });
});
