import type { PluginModule, PluginSource } from "nucleon/internal";
import * as addressScopes from "../plugins/address-scopes/index.ts";
import addressScopesPjson from "../plugins/address-scopes/package.json" with { type: "json" };
import ansiblePjson from "../plugins/ansible/package.json" with { type: "json" };
import * as attach from "../plugins/attach/index.ts";
import attachPjson from "../plugins/attach/package.json" with { type: "json" };
import * as br from "../plugins/br/index.ts";
import brPjson from "../plugins/br/package.json" with { type: "json" };
import * as conntrackHelpers from "../plugins/conntrack-helpers/index.ts";
import conntrackHelpersPjson from "../plugins/conntrack-helpers/package.json" with { type: "json" };
import * as dhcp from "../plugins/dhcp/index.ts";
import dhcpPjson from "../plugins/dhcp/package.json" with { type: "json" };
import * as dvr from "../plugins/dvr/index.ts";
import dvrPjson from "../plugins/dvr/package.json" with { type: "json" };
import * as firewall from "../plugins/firewall/index.ts";
import firewallPjson from "../plugins/firewall/package.json" with { type: "json" };
import * as ha from "../plugins/ha/index.ts";
import haPjson from "../plugins/ha/package.json" with { type: "json" };
import * as igmp from "../plugins/igmp/index.ts";
import igmpPjson from "../plugins/igmp/package.json" with { type: "json" };
import inspectPjson from "../plugins/inspect/package.json" with { type: "json" };
import * as iptables from "../plugins/iptables/index.ts";
import iptablesPjson from "../plugins/iptables/package.json" with { type: "json" };
import * as ipv6 from "../plugins/ipv6/index.ts";
import ipv6Pjson from "../plugins/ipv6/package.json" with { type: "json" };
import * as l3 from "../plugins/l3/index.ts";
import l3Pjson from "../plugins/l3/package.json" with { type: "json" };
import labPjson from "../plugins/lab/package.json" with { type: "json" };
import * as metadata from "../plugins/metadata/index.ts";
import metadataPjson from "../plugins/metadata/package.json" with { type: "json" };
import * as metering from "../plugins/metering/index.ts";
import meteringPjson from "../plugins/metering/package.json" with { type: "json" };
import * as migration from "../plugins/migration/index.ts";
import migrationPjson from "../plugins/migration/package.json" with { type: "json" };
import * as ndpProxy from "../plugins/ndp-proxy/index.ts";
import ndpProxyPjson from "../plugins/ndp-proxy/package.json" with { type: "json" };
import * as net from "../plugins/net/index.ts";
import netPjson from "../plugins/net/package.json" with { type: "json" };
import * as node from "../plugins/node/index.ts";
import nodePjson from "../plugins/node/package.json" with { type: "json" };
import * as portForwarding from "../plugins/port-forwarding/index.ts";
import portForwardingPjson from "../plugins/port-forwarding/package.json" with { type: "json" };
import * as probe from "../plugins/probe/index.ts";
import probePjson from "../plugins/probe/package.json" with { type: "json" };
import * as qos from "../plugins/qos/index.ts";
import qosPjson from "../plugins/qos/package.json" with { type: "json" };
import * as rpcFeatures from "../plugins/rpc/features.ts";
import rpcPjson from "../plugins/rpc/package.json" with { type: "json" };
import serverPjson from "../plugins/server/package.json" with { type: "json" };
import sitePjson from "../plugins/site/package.json" with { type: "json" };
import toolingPjson from "../plugins/tooling/package.json" with { type: "json" };
import * as trunk from "../plugins/trunk/index.ts";
import trunkPjson from "../plugins/trunk/package.json" with { type: "json" };
import * as vpc from "../plugins/vpc/index.ts";
import vpcPjson from "../plugins/vpc/package.json" with { type: "json" };

/** In the order in which they render. Bridges get their flows in that order too, so `br` is first. */
const ALWAYS_LOADED: readonly PluginSource[] = [
  { pjson: brPjson, module: br },
  { pjson: netPjson, module: net },
  { pjson: trunkPjson, module: trunk },
  { pjson: addressScopesPjson, module: addressScopes },
  { pjson: dhcpPjson, module: dhcp },
  { pjson: l3Pjson, module: l3 },
  { pjson: dvrPjson, module: dvr },
  { pjson: iptablesPjson, module: iptables },
  { pjson: vpcPjson, module: vpc },
  { pjson: firewallPjson, module: firewall },
  { pjson: qosPjson, module: qos },
  { pjson: ipv6Pjson, module: ipv6 },
  { pjson: metadataPjson, module: metadata },
  { pjson: meteringPjson, module: metering },
  { pjson: portForwardingPjson, module: portForwarding },
  { pjson: ndpProxyPjson, module: ndpProxy },
  { pjson: haPjson, module: ha },
  { pjson: conntrackHelpersPjson, module: conntrackHelpers },
  { pjson: migrationPjson, module: migration },
  { pjson: igmpPjson, module: igmp },
  { pjson: attachPjson, module: attach },
  { pjson: probePjson, module: probe },
  { pjson: nodePjson, module: node },
];

interface OnDemand {
  pjson: PluginSource["pjson"];
  /** The first words of its commands. Without any, it works with all other plugins' commands, and needs them loaded. */
  words: readonly string[];
  load(): Promise<PluginModule>;
  /** What every command needs of it. */
  meanwhile?: PluginModule;
}

const ON_DEMAND: readonly OnDemand[] = [
  { pjson: rpcPjson, words: ["rpc"], load: () => import("../plugins/rpc/index.ts"), meanwhile: rpcFeatures },
  { pjson: serverPjson, words: ["server"], load: () => import("../plugins/server/index.ts") },
  { pjson: ansiblePjson, words: [], load: () => import("../plugins/ansible/index.ts") },
  { pjson: sitePjson, words: ["site"], load: () => import("../plugins/site/index.ts") },
  { pjson: labPjson, words: ["lab"], load: () => import("../plugins/lab/index.ts") },
  {
    pjson: inspectPjson,
    words: ["trace", "capture", "flows", "topology", "doctor"],
    load: () => import("../plugins/inspect/index.ts"),
  },
  { pjson: toolingPjson, words: [], load: () => import("../plugins/tooling/index.ts") },
];

/** The plugins that a command with this first word needs; for any other word, or none, all of them. */
export async function builtInPlugins(word = ""): Promise<PluginSource[]> {
  const known = [
    ...ALWAYS_LOADED.flatMap(({ module }) => Object.keys(module.commands ?? {}).map((id) => id.split(":")[0])),
    ...ON_DEMAND.flatMap(({ words }) => words),
  ];
  const others = ON_DEMAND.map(async ({ pjson, words, load, meanwhile }): Promise<PluginSource[]> => {
    const module = words.includes(word) || !known.includes(word) ? await load() : meanwhile;
    return module ? [{ pjson, module }] : [];
  });
  return [...ALWAYS_LOADED, ...(await Promise.all(others)).flat()];
}
