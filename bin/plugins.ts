import type { PluginSource } from "nucleon";
import * as ansible from "../plugins/ansible/index.ts";
import ansiblePjson from "../plugins/ansible/package.json" with { type: "json" };
import * as br from "../plugins/br/index.ts";
import brPjson from "../plugins/br/package.json" with { type: "json" };
import * as dhcp from "../plugins/dhcp/index.ts";
import dhcpPjson from "../plugins/dhcp/package.json" with { type: "json" };
import * as dvr from "../plugins/dvr/index.ts";
import dvrPjson from "../plugins/dvr/package.json" with { type: "json" };
import * as firewall from "../plugins/firewall/index.ts";
import firewallPjson from "../plugins/firewall/package.json" with { type: "json" };
import * as inspect from "../plugins/inspect/index.ts";
import inspectPjson from "../plugins/inspect/package.json" with { type: "json" };
import * as iptables from "../plugins/iptables/index.ts";
import iptablesPjson from "../plugins/iptables/package.json" with { type: "json" };
import * as ipv6 from "../plugins/ipv6/index.ts";
import ipv6Pjson from "../plugins/ipv6/package.json" with { type: "json" };
import * as l3 from "../plugins/l3/index.ts";
import l3Pjson from "../plugins/l3/package.json" with { type: "json" };
import * as lab from "../plugins/lab/index.ts";
import labPjson from "../plugins/lab/package.json" with { type: "json" };
import * as metadata from "../plugins/metadata/index.ts";
import metadataPjson from "../plugins/metadata/package.json" with { type: "json" };
import * as metering from "../plugins/metering/index.ts";
import meteringPjson from "../plugins/metering/package.json" with { type: "json" };
import * as net from "../plugins/net/index.ts";
import netPjson from "../plugins/net/package.json" with { type: "json" };
import * as node from "../plugins/node/index.ts";
import nodePjson from "../plugins/node/package.json" with { type: "json" };
import * as qos from "../plugins/qos/index.ts";
import qosPjson from "../plugins/qos/package.json" with { type: "json" };
import * as rpc from "../plugins/rpc/index.ts";
import rpcPjson from "../plugins/rpc/package.json" with { type: "json" };
import * as server from "../plugins/server/index.ts";
import serverPjson from "../plugins/server/package.json" with { type: "json" };
import * as tooling from "../plugins/tooling/index.ts";
import toolingPjson from "../plugins/tooling/package.json" with { type: "json" };
import * as vpc from "../plugins/vpc/index.ts";
import vpcPjson from "../plugins/vpc/package.json" with { type: "json" };

/** In the order in which they render. Bridges get their flows in that order too, so `br` is first. */
export const BUILT_IN_PLUGINS: readonly PluginSource[] = [
  { pjson: brPjson, module: br },
  { pjson: netPjson, module: net },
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
  { pjson: nodePjson, module: node },
  { pjson: rpcPjson, module: rpc },
  { pjson: serverPjson, module: server },
  { pjson: ansiblePjson, module: ansible },
  { pjson: labPjson, module: lab },
  { pjson: inspectPjson, module: inspect },
  { pjson: toolingPjson, module: tooling },
];
