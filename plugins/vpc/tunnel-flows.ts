// What br-tun holds for networks and their ports.
import {
  type Action,
  DeviceOwner,
  type Flow,
  flow,
  flows,
  type HostObject,
  isTunnelType,
  type Match,
  memo,
  move,
  type Network,
  type Node,
  opt,
  output,
  ownerOf,
  POP_VLAN,
  PROBE_MACS,
  part,
  pushVlan,
  resubmit,
  setField,
  setRegister,
  setTunnelId,
  type TunnelType,
  unique,
} from "nucleon/internal";
import { BASE, TUN_TO_LV, Tun, type TunnelBridge } from "../br/index.ts";
import { hasIpv6, homesOf, routesByFlows } from "../l3/index.ts";
import {
  AFTER_FAILOVER,
  announcementsOf,
  arpAnswers,
  endpointsOf,
  floodedEndpoints,
  haPortsOn,
  remotePorts,
  switchedNetworks,
} from "../net/index.ts";
import { peerSources } from "./dvr-macs.ts";
import { l2GatewayOf, natGateways } from "./gateways.ts";
import { vpcOptions } from "./options.ts";
import { BEHIND_L2_GATEWAY, EXIT, VpcTun } from "./tables.ts";
import { hasIpv6Underlay, learnEndpoint, vtpOf } from "./tunnel-ports.ts";

/** The table by which a packet came in, and so its tunnel's type. */
const TYPE = "reg0";
/** 1 once the VNI has been copied into the source MAC. */
const KEYED = "reg1";
const AFTER_PROBE = { seconds: 5, priority: 11 };

/** Admits tunnel packets only from the cloud's hosts and gateways, since a flow-based port accepts any source. */
function* admission(node: Node, endpoints: ReadonlyMap<string, string>): Iterable<[owner: string, Flow]> {
  const admit = (type: TunnelType, tunnelSource: string): Flow =>
    flow(TUN_TO_LV[type], 1, { tunnelSource }, [setRegister(TYPE, TUN_TO_LV[type]), resubmit(VpcTun.KEY_TO_LV)]);
  for (const type of node.option(opt.tunnelTypes)) {
    const isInBase = type === "vxlan" && node.option(vpcOptions.v2);
    if (!isInBase) yield [BASE, flow(Tun.CLASSIFY, 2, { inPort: vtpOf(type) }, [resubmit(TUN_TO_LV[type])])];
    for (const [host, ip] of endpoints) yield [`host ${host}`, admit(type, ip)];
  }
  for (const ip of [...natGateways(node).map((gateway) => gateway.ip), l2GatewayOf(node)])
    if (ip) yield [BASE, admit("vxlan", ip)];
}

/** Sets the network's VNI before the gateways' base flows, which know no network, so that no guest can choose it. */
function* gatewayVniFlows(node: Node, { patchInt }: TunnelBridge): Iterable<Flow> {
  const findKey = resubmit(VpcTun.LV_TO_KEY);
  for (const { mac } of natGateways(node))
    yield flow(Tun.CLASSIFY, 101, { inPort: patchInt, vlan: "any", ethDst: mac }, [
      findKey,
      POP_VLAN,
      resubmit(Tun.CLASSIFY),
    ]);
  if (l2GatewayOf(node) && node.option(opt.distributedRouting))
    yield flow(Tun.UCAST_TO_TUN, 5, { [KEYED]: 0, vlan: "any", ...BEHIND_L2_GATEWAY }, [
      findKey,
      move("NXM_NX_TUN_ID[0..23]", "NXM_OF_ETH_SRC[0..23]"),
      setRegister(KEYED, 1),
      resubmit(Tun.UCAST_TO_TUN),
    ]);
}

/**
 * Skips MAC learning for DVR MACs, which appear in every network. Frames to one, only ARP and ND replies, are flooded.
 */
function* dvrMacFlows(node: Node, { patchInt }: TunnelBridge): Iterable<Flow> {
  for (const macs of peerSources(node)) {
    if (node.option(vpcOptions.offlineSwitch)) yield flow(Tun.DVR_NOT_LEARN, 3, { ethSrc: macs }, [output(patchInt)]);
    if (node.option(vpcOptions.bum)) yield flow(Tun.UCAST_TO_TUN, 3, { ethDst: macs }, [resubmit(Tun.FLOOD_TO_TUN)]);
  }
}

function gatewayVniFlow(node: Node, network: Network): Flow {
  const isVxlan = network["provider:network_type"] === "vxlan";
  return flow(VpcTun.LV_TO_KEY, 1, { vlan: node.localVlan(network) }, [
    isVxlan ? setTunnelId(network["provider:segmentation_id"] as number) : EXIT,
  ]);
}

/** The endpoints behind each MAC of a network. An address pair's MAC may be at any of its holders, and an HA router's at any of its hosts. */
function remoteMacs(node: Node, network: Network, endpoints: ReadonlyMap<string, string>): Map<string, string[]> {
  const macs = new Map<string, string[]>();
  for (const { port, endpoints: found } of remotePorts(node, network, endpoints))
    for (const mac of [port.mac_address, ...port.allowed_address_pairs.flatMap((pair) => pair.mac_address ?? [])])
      memo(macs, mac, () => []).push(...found);

  const endpointsAt = (hosts: readonly string[]): string[] => hosts.flatMap((host) => endpoints.get(host) ?? []);
  for (const port of haPortsOn(node, network)) {
    const hosts = endpointsAt(node.hostsOfPort(port));
    if (hosts.length > 0) macs.set(port.mac_address, hosts);
  }
  for (const port of node.portsOn(network.id)) {
    const router = port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE && node.lookup("routers", port.device_id);
    if (!router || !routesByFlows(node, router)) continue;
    // Keep an IPv6 interface's entry even where the router runs, since neighbour discovery goes to its home host.
    if (node.hostsOfRouter(router).has(node.name) && !hasIpv6(port)) continue;
    const homes = endpointsAt(homesOf(node, router));
    if (homes.length > 0) macs.set(port.mac_address, homes);
  }
  return macs;
}

function* networkFlows(
  node: Node,
  network: Network,
  type: TunnelType,
  { patchInt }: TunnelBridge,
  endpoints: ReadonlyMap<string, string>,
): Iterable<Flow> {
  const vlan = node.localVlan(network);
  const tunnelId = network["provider:segmentation_id"] as number;
  const destination = hasIpv6Underlay(node) ? "tun_ipv6_dst" : "tun_dst";
  const sendTo = (ips: readonly string[]): Action[] => [
    POP_VLAN,
    setTunnelId(tunnelId),
    ...unique(ips).flatMap((ip) => [setField(destination, ip), output(vtpOf(type))]),
  ];
  const l2Gateway = type === "vxlan" ? l2GatewayOf(node) : undefined;
  const flooded = [...floodedEndpoints(node, network, endpoints), ...(l2Gateway ? [l2Gateway] : [])];
  const learns = node.option(vpcOptions.offlineSwitch);

  const untilLearning = learns ? resubmit(Tun.LEARN_FROM_TUN) : output(patchInt);
  const onward = node.option(opt.distributedRouting) ? resubmit(Tun.DVR_NOT_LEARN) : untilLearning;
  yield flow(VpcTun.KEY_TO_LV, 1, { [TYPE]: TUN_TO_LV[type], tunnelId }, [pushVlan(vlan), onward]);
  // The learn action's cookie covers these values, so that a change to any of them deletes the learned flows.
  const cookieKey = [network.id, vlan, type, tunnelId, ...flooded].join("/");
  if (learns) yield flow(Tun.LEARN_FROM_TUN, 2, { vlan }, [learnEndpoint(node, cookieKey), output(patchInt)]);
  // Lead the answer to a probe back to its sender, which may be about to join the network.
  if (endpoints.size > 0 && !node.model.serverDriven)
    yield flow(VpcTun.KEY_TO_LV, 2, { [TYPE]: TUN_TO_LV[type], tunnelId, ethSrc: PROBE_MACS }, [
      pushVlan(vlan),
      learnEndpoint(node, "probes", AFTER_PROBE),
      output(patchInt),
    ]);
  // An HA router's MACs are always learned, above their static entries, which lead to the standby hosts too.
  for (const port of haPortsOn(node, network)) {
    const learn = (priority: number, match: Match, ...lives: (typeof AFTER_FAILOVER)[]): Flow =>
      flow(VpcTun.KEY_TO_LV, priority, { [TYPE]: TUN_TO_LV[type], tunnelId, ...match }, [
        pushVlan(vlan),
        ...lives.map((life) => learnEndpoint(node, `${cookieKey}/${port.mac_address}`, life)),
        output(patchInt),
      ]);
    const lasting = { seconds: 300, priority: 11 };
    yield learn(2, { ethSrc: port.mac_address }, lasting);
    for (const announcement of announcementsOf(port)) yield learn(3, announcement, AFTER_FAILOVER, lasting);
  }

  if (flooded.length > 0) yield flow(Tun.FLOOD_TO_TUN, 1, { vlan }, sendTo(flooded));
  for (const [ethDst, ips] of remoteMacs(node, network, endpoints))
    yield flow(Tun.UCAST_TO_TUN, 10, { vlan, ethDst }, sendTo(ips));
  if (node.option(opt.arpResponder))
    for (const { port } of remotePorts(node, network, endpoints)) yield* arpAnswers(port, vlan);
}

const peerFlows = part(function* (node, bridge: TunnelBridge) {
  for (const [owner, one] of admission(node, endpointsOf(node))) yield flows(bridge.name, owner, [one]);
  yield flows(bridge.name, BASE, gatewayVniFlows(node, bridge));
  if (node.option(opt.distributedRouting)) yield flows(bridge.name, BASE, dvrMacFlows(node, bridge));
});

const tunnelledNetwork = part(function* (node, network: Network, bridge: TunnelBridge, setsGatewayVni: boolean) {
  const type = network["provider:network_type"];
  yield flows(bridge.name, ownerOf("networks", network), [
    ...(setsGatewayVni ? [gatewayVniFlow(node, network)] : []),
    ...(isTunnelType(type) ? networkFlows(node, network, type, bridge, endpointsOf(node)) : []),
  ]);
});

export function* tunnelFlows(node: Node, bridge: TunnelBridge): Iterable<HostObject> {
  yield* peerFlows(node, bridge);
  const setsGatewayVni = [...gatewayVniFlows(node, bridge)].length > 0;
  for (const network of switchedNetworks(node)) yield* tunnelledNetwork(node, network, bridge, setsGatewayVni);
}
