import { join } from "node:path";
import {
  type DaemonObject,
  DeviceOwner,
  derived,
  isCentralPort,
  isTunnelType,
  type Node,
  nicsOnBridge,
  opt,
  type Router,
  readIfPresent,
  tunnelNics,
  unique,
} from "nucleon/internal";
import { layoutOf } from "../br/index.ts";
import { bfdPeersOf, isGateway, peersOf } from "./bfd.ts";
import { drainStageOf, roundOf } from "./drained.ts";
import { confsPathOf, hasDied } from "./files.ts";
import { type HaInstance, haInstances } from "./instances.ts";
import script from "./monitor.sh" with { type: "text" };
import { settingsFile } from "./scripts.ts";
import { WHEREABOUTS } from "./switching.ts";
import { WireTable, wireMacOf } from "./wire.ts";

/** Many routers moving at once would starve the switches of CPU, and stall the traffic of all. */
const HANDOVERS_PER_TURN = 3;
const TURN_MS = 500;

/** How long the monitor takes to offer so many active routers to their standbys. */
export const offeringMs = (count: number): number => Math.ceil(count / HANDOVERS_PER_TURN) * TURN_MS;

const folderOf = (node: Node): string => join(node.context.statePath, "ha-monitor");

/** The physical bridges by which a router's ports reach their networks. */
const bridgesOf = derived((node: Node, router: Router): string[] => {
  const ports = node.where("ports", "device_id", router.id).filter(isCentralPort);
  return unique(
    ports.flatMap(({ device_owner, network_id }) => {
      const physnet = node.get("networks", network_id)["provider:physical_network"];
      const external = device_owner === DeviceOwner.ROUTER_GATEWAY ? node.option(opt.externalBridge) : undefined;
      return external ?? node.option(opt.bridgeMappings).get(physnet ?? "") ?? [];
    }),
  ).sort();
});

/** The monitor's files that concern a router. It cannot run while a `fault` is set, and runs badly without an `uplink`. */
export function verdictFilesOf(
  node: Node,
  { router, port, isAlone }: HaInstance,
): Record<"faults" | "uplinks", string[]> {
  if (isAlone) return { faults: [], uplinks: [] };
  const inFolder = (name: string): string => join(folderOf(node), name);
  const usesTunnels = !port || isTunnelType(node.get("networks", port.network_id)["provider:network_type"]);
  return {
    faults: [...(usesTunnels ? ["tunnels"] : []), ...(port ? [] : [`elsewhere-${wireMacOf(router)}`])].map(inFolder),
    uplinks: bridgesOf(node, router).map((bridge) => inFolder(`uplink-${bridge}`)),
  };
}

const reasonIn = (file: string): string[] => /^1 (.*)/.exec(readIfPresent(file) ?? "")?.slice(1) ?? [];

/** Whether this host runs no HA router, since it cannot reach the others. */
export const isCutOff = (node: Node): boolean => reasonIn(join(folderOf(node), "tunnels")).length > 0;

export const UNFINISHED_DRAIN = "a drain has not finished";

/** Why this host gives way for a router just now. */
export const reasonsToGiveWay = (node: Node, instance: HaInstance): string[] => [
  ...Object.values(verdictFilesOf(node, instance)).flat().flatMap(reasonIn),
  ...(hasDied(node, instance.router) ? ["its keepalived has died"] : []),
  ...(drainStageOf(node.model) === "leaving" ? [UNFINISHED_DRAIN] : []),
];

/** The gateways that `hosts` lists before this one, as NAME=TUNNEL. A server tells all of its nodes at once. */
function eldersOf(node: Node): string[] {
  const { hosts } = node.cloud;
  const earlier = node.self?.source === "file" ? hosts.slice(0, hosts.indexOf(node.self)).filter(isGateway) : [];
  return bfdPeersOf(node).flatMap(({ host, tunnel }) => (earlier.includes(host) ? `${host.name}=${tunnel}` : []));
}

const uplinkBridges = derived((node: Node) =>
  unique(haInstances(node).flatMap(({ router }) => bridgesOf(node, router))),
);

export function linkMonitor(node: Node): DaemonObject {
  const folder = folderOf(node);
  const uplinks = uplinkBridges(node).map((bridge) => [bridge, ...nicsOnBridge(node, bridge)].join(":"));
  const settings = settingsFile({
    database: node.option(opt.ovsdbConnection) ?? "",
    bridge: peersOf(node).length > 0 ? (layoutOf(node).tunnel?.name ?? "") : "",
    table: WireTable.HA_RUN_ELSEWHERE,
    integration_bridge: node.runs("ovs") ? node.integrationBridge : "",
    whereabouts: `${WHEREABOUTS.prefix}000000/${WHEREABOUTS.mask}`,
    uplinks: uplinks.sort().join(" "),
    tunnel_nics: tunnelNics(node).join(" "),
    peers: bfdPeersOf(node).length,
    gateways: bfdPeersOf(node)
      .flatMap(({ host, tunnel }) => (isGateway(host) ? tunnel : []))
      .join(" "),
    elders: eldersOf(node).join(" "),
    forced: roundOf(node.model, "force"),
    leaving: Number(drainStageOf(node.model) !== undefined),
    handovers_per_turn: HANDOVERS_PER_TURN,
    routers: confsPathOf(node),
  });
  return {
    kind: "daemon",
    id: "link monitor of the HA routers",
    folder,
    argv: ["sh", join(folder, "monitor.sh")],
    foreground: true,
    files: [settings, { name: "monitor.sh", content: script, onChange: "restart" }],
    oursAlone: true,
  };
}
