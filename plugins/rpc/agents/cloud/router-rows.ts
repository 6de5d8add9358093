import { derived, type Router } from "nucleon/internal";
import type { KnownFloatingIp } from "../../wire/routers.ts";
import { type Draft, forEach } from "./draft.ts";
import { isLocal } from "./plugged.ts";
import { routerOf } from "./routers.ts";
import { fault, type Row, resourceRow } from "./rows.ts";
import { portOf } from "./targets.ts";

function* floatingIpRows(draft: Draft, router: Router, floating: KnownFloatingIp, reason?: string): Iterable<Row> {
  const { fip, host, destination, withSnat } = floating;
  const port = fip.port_id ? portOf(draft, fip.port_id).port : undefined;
  if (router.distributed && !withSnat) {
    const self = draft.context.host;
    // The reply may be older or newer than the port, so either of its two hosts will do.
    if (!port || ![host, destination].includes(self) || (host !== self && !isLocal(draft, port.id))) return;
    // Wait until the OVS agent has the port. Calling it local any sooner would wire the VM without its filters.
    if (draft.context.agents.includes("ovs") && !isLocal(draft, port.id)) return;
  }
  if (reason) return yield* fault("floatingips", fip.id, `it passes nothing: ${reason}`);
  if (withSnat && port) yield { kind: "noExternal", id: port["binding:host_id"] };
  yield resourceRow("floatingips", { ...fip, port_id: port?.id ?? null });
}

const routerIds = derived((draft: Draft) => draft.all("router").map(({ id }) => id));

/** Each router, with its floating IPs. */
export const routerRows = forEach(routerIds, function* (draft, id) {
  const { router, floatingIps, rows } = routerOf(draft, id);
  if (!router) return;
  yield resourceRow("routers", router);
  yield* rows;
  for (const floating of floatingIps.values()) yield* floatingIpRows(draft, router, floating, floating.fault);
});
