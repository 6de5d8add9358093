// What a drain must know: before it, whether each router has somewhere to go; after it, whether each has gone.
import {
  addressOf,
  carriersOf,
  type HostView,
  labelOf,
  mapLimited,
  type Node,
  type Router,
  readIfPresent,
} from "nucleon/internal";
import { gatewayNamespaces } from "../l3/index.ts";
import { isGateway } from "./bfd.ts";
import { leavingFileOf, notifiedStateOf } from "./files.ts";
import { type HaInstance, haInstances } from "./instances.ts";
import { reasonsToGiveWay } from "./monitor.ts";
import type { Survey } from "./survey.ts";

/** Why each of some routers has nowhere to go, by its label. */
export type Stranded = Map<string, string>;

/** The routers that no other host would take. A host without BFD is taken to be up. */
export function strandedRouters(node: Node, { peers }: Survey): Stranded {
  const excuseOf = (name: string): string | undefined => {
    const peer = peers.find((one) => one.name === name);
    return peer && (peer.drained ? `${name} is drained` : peer.state === "up" ? undefined : `${name} is down`);
  };
  const whyStranded = (router: Router): string | undefined => {
    // Neutron does not say which other hosts have an HA router, so there the handover itself is the test.
    if (node.underNeutron && router.ha) return undefined;
    if (!router.ha && node.model.server !== "nucleon") return "it has no HA";
    const able = node.peers.filter((host) => isGateway(host) && !(router.distributed && host.agent_mode === "legacy"));
    const hosts = router.ha ? carriersOf(router) : able.map(({ name }) => name);
    const excuses = hosts.filter((name) => name !== node.name).map(excuseOf);
    return excuses.includes(undefined) ? undefined : excuses.join(" and ") || "this is its only host";
  };
  const stranded: Stranded = new Map();
  for (const { router } of gatewayNamespaces(node)) {
    const reason = whyStranded(router);
    if (reason) stranded.set(labelOf("routers", router), reason);
  }
  return stranded;
}

export const activeRouters = (node: Node): string[] =>
  haInstances(node)
    .filter(({ router, isAlone }) => !isAlone && notifiedStateOf(node, router) === "active")
    .map(({ owner }) => owner);

/** The routers whose priority the link monitor has lowered for a drain. */
export const offeredRouters = (node: Node): string[] =>
  haInstances(node).flatMap(({ router, owner }) => (readIfPresent(leavingFileOf(node, router)) === "1\n" ? owner : []));

/** Those that are active, or may be by the time that they stop here, as when their other host is drained meanwhile. */
export const electableInstances = (node: Node): HaInstance[] =>
  haInstances(node).filter(
    (instance) =>
      notifiedStateOf(node, instance.router) === "active" ||
      (!instance.router.ha_port_down && reasonsToGiveWay(node, instance).length === 0),
  );

/** Under Neutron, a standby waits most of a second after the active host's goodbye. */
const PROBE_SECONDS = 5;
const PROBES_AT_ONCE = 32;

/** The routers whose VIP no other host answers for. */
export async function unclaimed({ exec }: HostView, instances: readonly HaInstance[]): Promise<HaInstance[]> {
  const probes = await mapLimited(instances, PROBES_AT_ONCE, async (instance) => {
    const { netns, device, cidr, vip } = instance;
    const ask = ["-w", String(PROBE_SECONDS), "-I", device, "-s", addressOf(cidr), addressOf(vip)];
    const { status } = await exec.run(["arping", "-f", ...ask], { netns, mayFail: true });
    return status === 0 ? [] : [instance];
  });
  return probes.flat();
}
