// Drops, at the switch, the withdrawn floating IPs of an HA router that Neutron's agent left here. nucleon runs no
// VRRP, so the router's keepalived goes on holding them.
import { DROP, type FlowsObject, flow, flows, type Model, type Node, Slot, Stage } from "nucleon/internal";
import { routerNamespaceName } from "../../l3/index.ts";
import type { KnownRouter } from "../wire/routers.ts";

export interface HaRouter {
  gatewayPort: string;
  /** The fixed address behind each floating one, when this node first saw the router. */
  held: Record<string, string>;
  /** Those of them that have gone, or now stand for another address. */
  withdrawn: string[];
}

export const haRouters = new Slot<HaRouter>("ha-routers");

export function haRecordOf({ router, gateway, floatingIps }: KnownRouter, stored: Model): HaRouter | undefined {
  if (!gateway) return undefined;
  const central = floatingIps.filter(({ withSnat }) => withSnat || !router.distributed);
  const now = Object.fromEntries(central.map(({ fip }) => [fip.floating_ip_address, fip.fixed_ip_address ?? ""]));
  const held = haRouters.read(stored)[router.id]?.held ?? now;
  return { gatewayPort: gateway.port.id, held, withdrawn: Object.keys(held).filter((ip) => now[ip] !== held[ip]) };
}

const PRIORITY = 190;

export function* withdrawnFloatingIps(node: Node): Iterable<FlowsObject> {
  for (const [id, { gatewayPort, withdrawn }] of Object.entries(haRouters.read(node.model))) {
    if (withdrawn.length === 0) continue;
    const port = node.lookup("ports", gatewayPort);
    const [device] = port && node.runs("ovs") ? node.interfacesFor(port) : [];
    if (!port || !device) {
      if (node.facts.namespaces.has(routerNamespaceName({ id })) && !node.runs("ovs"))
        node.warn(
          `router ${id}: its keepalived may still hold ${withdrawn.join(", ")}; stop it, or run Neutron's L3 agent`,
        );
      continue;
    }
    const matches = withdrawn.flatMap((ip) => [
      { protocol: "ip" as const, ethDst: port.mac_address, ipDst: ip },
      { protocol: "ip" as const, inPort: device.name, ipSrc: ip },
      { protocol: "arp" as const, inPort: device.name, arpSenderIp: ip },
    ]);
    yield flows(
      node.integrationBridge,
      `router ${id}`,
      matches.map((match) => flow(Stage.CLASSIFY, PRIORITY, match, DROP)),
    );
  }
}
