// The ports that routers translate to.
import { derived, indexBy, type Port } from "nucleon/internal";
import { byAddress } from "../../wire/resources.ts";
import type { Draft } from "./draft.ts";
import { subnetsOn } from "./networks.ts";
import { type AssembledPort, describedPort, remotePort } from "./ports.ts";
import { referencesOf } from "./referenced.ts";
import { routerOf } from "./routers.ts";
import type { Row, RowOf } from "./rows.ts";

/** A port of which only the routers' replies tell. It has just the addresses that they translate to. */
const partialPort = derived((draft: Draft, id: string): AssembledPort => {
  const targets = draft.about("target", id);
  const ofFloatingIps = targets.filter(
    ({ routerId, floatingIpId }) => floatingIpId && routerOf(draft, routerId).floatingIps.has(floatingIpId),
  );
  const copies = [...ofFloatingIps, ...targets.filter((one) => !one.floatingIpId)].flatMap(({ port }) => port ?? []);
  const [first] = copies;
  const subnets = first && subnetsOn(draft, first.network_id);
  if (!subnets) return { rows: [] };
  const rows: Row[] = [];
  const addresses = indexBy(
    copies.flatMap(({ fixed_ips }) => fixed_ips),
    ({ ip_address }) => ip_address,
  );
  const fixed_ips = [...addresses.values()].sort(byAddress);
  const port = { ...first, fixed_ips, ...referencesOf(draft, "ports", undefined, rows) };
  return { port: remotePort(draft, port, subnets.usable, rows), rows };
});

/** Whether a distributed router translates this floating IP here. */
function isTranslatedHere(draft: Draft, { routerId, floatingIpId = "" }: RowOf<"target">): boolean {
  const { router, floatingIps } = routerOf(draft, routerId);
  const floating = floatingIps.get(floatingIpId);
  return Boolean(router?.distributed) && floating?.host === draft.context.host && !floating.withSnat;
}

/** A port as the agents describe it, or else as far as a router does. */
export function portOf(draft: Draft, id: string): AssembledPort & { isPartial: boolean } {
  const { agents, host } = draft.context;
  const described = describedPort(draft, id);
  const isPartial = !described.port;
  const { port, rows } = isPartial ? partialPort(draft, id) : described;
  // Without an OVS agent, only its floating IP says that a port is here.
  const isHere =
    port && !agents.includes("ovs") && draft.about("target", id).some((one) => isTranslatedHere(draft, one));
  const placed: Port | undefined = isHere ? { ...port, "binding:host_id": host } : port;
  return { port: placed, rows: isPartial ? [...described.rows, ...rows] : rows, isPartial };
}
