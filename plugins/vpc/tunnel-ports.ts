import {
  type Action,
  familyOf,
  learnTunnelSource,
  type Node,
  opt,
  type SwitchPortObject,
  type TunnelType,
} from "nucleon/internal";
import { Tun, type TunnelBridge } from "../br/index.ts";
import { type AFTER_FAILOVER, outerHeaderOf, tunnelName, tunnelOptions } from "../net/index.ts";
import { l2GatewayOf } from "./gateways.ts";
import { vpcOptions } from "./options.ts";

/** The flow-based port of a tunnel type. Flows set each packet's endpoint. */
export const vtpOf = (type: TunnelType): string => `${type}-vtp`;

export const VXLAN_VTP = vtpOf("vxlan");

export const hasIpv6Underlay = (node: Node): boolean => familyOf(node.option(opt.localIp) ?? "") === 6;

export function l2GatewayPort(node: Node): { name: string; ip: string } | undefined {
  const ip = l2GatewayOf(node);
  return ip && !node.option(vpcOptions.singleTunnel) ? { name: tunnelName("vxlan", ip), ip } : undefined;
}

/** MAC learning that also records the tunnel endpoint, which a flow-based port does not imply. */
export function learnEndpoint(node: Node, cookieKey: string, life?: typeof AFTER_FAILOVER): Action {
  const field = hasIpv6Underlay(node) ? "NXM_NX_TUN_IPV6" : "NXM_NX_TUN_IPV4";
  return learnTunnelSource(Tun.UCAST_TO_TUN, `vpc/${cookieKey}`, [`load:${field}_SRC[]->${field}_DST[]`], life);
}

function tunnelPort(
  node: Node,
  bridge: TunnelBridge,
  name: string,
  type: TunnelType,
  remote: string,
  key: string,
): SwitchPortObject {
  const udpPort = node.option(tunnelOptions.vxlanPort);
  return {
    kind: "switch-port",
    bridge: bridge.name,
    name,
    ownership: "ours",
    type: type === "gre" && hasIpv6Underlay(node) ? "ip6gre" : type,
    options: {
      local_ip: node.option(opt.localIp) ?? "",
      remote_ip: remote,
      key,
      // The kernel's datapath drops a GRE packet that has a checksum.
      ...(type !== "gre" && { csum: "true" }),
      ...outerHeaderOf(node),
      ...(type === "vxlan" && udpPort !== 4789 && { dst_port: String(udpPort) }),
    },
  };
}

/** A tunnel to one host that takes key 0 alone. BFD needs it, since a flow-based port has no one far end. */
export const controlTunnel = (node: Node, bridge: TunnelBridge, ip: string): SwitchPortObject =>
  tunnelPort(node, bridge, tunnelName("vxlan", ip), "vxlan", ip, "0");

export function* tunnelPorts(node: Node, bridge: TunnelBridge): Iterable<SwitchPortObject> {
  const port = (name: string, type: TunnelType, remote: string): SwitchPortObject =>
    tunnelPort(node, bridge, name, type, remote, "flow");
  for (const type of node.option(opt.tunnelTypes)) yield port(vtpOf(type), type, "flow");
  const gateway = l2GatewayPort(node);
  if (gateway) yield port(gateway.name, "vxlan", gateway.ip);
}
