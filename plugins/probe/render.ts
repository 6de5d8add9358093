// Duplicate address detection: what this node asks before it brings an address up, and how it answers its peers.
// A server hands out every address and decides where it lives, and a failover must not wait. So under one there is none.
import {
  answerArp,
  CloudIndex,
  type Desired,
  derived,
  floatingGatewaysOn,
  flow,
  flows,
  type HostObject,
  helloFlow,
  isTunnelType,
  NETWORK_REGISTER,
  type Node,
  opt,
  ownerOf,
  PROBE_MACS,
  part,
  probeMacOf,
  type Router,
  Stage,
  type Tunnel,
  type TunnelType,
  type Unpinned,
} from "nucleon/internal";
import { bridgeOptions, layoutOf } from "../br/index.ts";
import { runsAs } from "../l3/index.ts";
import { endpointsOf, isSwitched, tunnelName, tunnelOptions, tunnelPort } from "../net/index.ts";
import { vtpOf } from "../vpc/index.ts";
import { localFloatingIps, renderClaims } from "./claims.ts";
import { probeOptions } from "./options.ts";

/** Above the HA routers' flows, which take all else with key 0. */
const HELLO_PRIORITY = 210;
const GENEVE_PORT = 6081;

const isFlowBased = (node: Node): boolean => node.option(bridgeOptions.pipeline) === "vpc";

const udpPortOf = (node: Node, type: TunnelType): number | undefined =>
  ({ vxlan: node.option(tunnelOptions.vxlanPort), geneve: GENEVE_PORT, gre: undefined })[type];

const tunnelsOf = derived((node: Node): Tunnel[] => {
  const bridge = layoutOf(node).tunnel?.name;
  if (!bridge) return [];
  return node.option(opt.tunnelTypes).flatMap((type) =>
    [...endpointsOf(node)].map(([host, ip]) => {
      const port = isFlowBased(node) ? vtpOf(type) : tunnelName(type, ip);
      return { host, ip, type, bridge, port, udpPort: udpPortOf(node, type) };
    }),
  );
});

/**
 * The only host of a file has no tunnel, and to a second one would look like a machine that runs nothing yet. This port
 * makes it take tunnel packets in silence, as it would with peers. br-tun drops them all.
 */
const loneTunnelPorts = part(function* (node, bridge: string) {
  if (node.self?.source !== "file" || node.peers.length > 0 || isFlowBased(node)) return;
  const used = new Set<string>(node.cloud.networks.map((network) => network["provider:network_type"]));
  for (const type of node.option(opt.tunnelTypes).filter((one) => used.has(one)))
    yield tunnelPort(node, bridge, type, "flow", `${type}-drop`);
});

/** Proxy ARP ignores a probe, so a flow answers for each floating IP behind the `fg-` port. */
const routerAnswers = part(function* (node, router: Router) {
  for (const fip of runsAs(node, router, "local") ? localFloatingIps(node, router) : []) {
    const network = node.get("networks", fip.floating_network_id);
    const port = floatingGatewaysOn(node, network.id).find((one) => node.isLocal(one));
    if (!port || !isSwitched(node, network)) continue;
    const ip = fip.floating_ip_address;
    const probe = { protocol: "arp", vlan: "any", ethSrc: PROBE_MACS, arpOp: 1, arpTargetIp: ip } as const;
    yield flows(node.integrationBridge, ownerOf("floatingips", fip), [
      flow(
        Stage.OUTPUT,
        30,
        { ...probe, [NETWORK_REGISTER]: node.localVlan(network) },
        answerArp(ip, port.mac_address),
      ),
    ]);
  }
});

const floatingIpAnswers = part(function* (node) {
  if (node.option(opt.externalBridge)) return;
  for (const router of node.cloud.routers)
    if (router.distributed && router.external_gateway_info) yield* routerAnswers(node, router);
});

export const renderAnswers = part(function* (node) {
  if (node.model.serverDriven) return;
  yield* floatingIpAnswers(node);
  const bridge = layoutOf(node).tunnel?.name;
  if (!bridge) return;
  yield* loneTunnelPorts(node, bridge);
  for (const [host, ip] of endpointsOf(node)) yield flows(bridge, `host ${host}`, [helloFlow(ip, HELLO_PRIORITY)]);
});

function unpinnedOf(node: Node, derivedIds: ReadonlySet<string>): Unpinned {
  const [hosts, subnets] = [new Set<string>(), new Set<string>()];
  for (const id of node.peers.length > 0 ? derivedIds : []) {
    const port = node.lookup("ports", id);
    if (!port || !isTunnelType(node.get("networks", port.network_id)["provider:network_type"])) continue;
    for (const host of node.hostsOfPort(port).filter((name) => name !== node.name)) {
      hosts.add(host);
      for (const { subnet_id } of port.fixed_ips) subnets.add(subnet_id);
    }
  }
  return { hosts: [...hosts], subnets: [...subnets] };
}

/** It runs last, since any feature may give a port an address. */
export function* renderProbe(node: Node, described: Desired): Iterable<HostObject> {
  if (node.model.serverDriven) return;
  yield* renderClaims(node, described);
  const { advance } = node.context;
  const before = advance ? new CloudIndex(advance.from) : node;
  yield {
    kind: "probe",
    host: node.name,
    mac: probeMacOf(`${node.name}/${node.option(opt.localIp)}`),
    tunnels: tunnelsOf(node),
    clouds: node.option(probeOptions.enabled) ? { before, after: node, isEdit: advance?.isEdit ?? false } : undefined,
    returns: !advance,
    unpinned: advance?.derived && unpinnedOf(node, advance.derived),
  };
}
