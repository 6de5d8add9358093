// What a drain must know: before it, whether each router has somewhere to go; after it, whether each has gone.
import { addressOf, carriersOf, type HostView, labelOf, mapLimited, type Node, type Router } from "nucleon/internal";
import { gatewayNamespaces } from "../l3/index.ts";
import { isGateway } from "./bfd.ts";
import type { HaInstance } from "./instances.ts";
import type { Survey } from "./survey.ts";

/** The routers that no other host would take, each with the reason. A host without BFD is taken to be up. */
export function strandedRouters(node: Node, { peers }: Survey): string[] {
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
  return gatewayNamespaces(node).flatMap(({ router }) => {
    const reason = whyStranded(router);
    return reason ? `${labelOf("routers", router)} (${reason})` : [];
  });
}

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
