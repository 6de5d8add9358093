// The ports that others have plugged in here.
import { DeviceOwner, isRouterPort, type Port } from "nucleon/internal";
import type { Draft } from "./draft.ts";
import { type Row, warning } from "./rows.ts";

/** Whether the port is one of a router's own, its HA port included. */
export const belongsToRouter = (port: Port): boolean => isRouterPort(port) || port.device_owner === DeviceOwner.HA_VRRP;

/** Whether it is the port of an earlier agent's router or DHCP server that has moved. Its addresses are now elsewhere. */
export function isLeftOver(draft: Draft, port: Port): boolean {
  const { agents } = draft.context;
  const isDhcp = port.device_owner === DeviceOwner.DHCP && agents.includes("dhcp");
  const isRouter = belongsToRouter(port) && agents.includes("l3") && !draft.isPreserved(port.device_id);
  return (isDhcp || isRouter) && !draft.isServicePort(port.id);
}

const pluggedCopy = (draft: Draft, id: string): Port | undefined =>
  draft.about("port", id).find(({ from }) => from === "plugged")?.known.port;

/** The OVS agent's copy of a plugged port. One that is left over counts as not plugged, and so passes nothing. */
export function pluggedPort(draft: Draft, id: string): Port | undefined {
  const port = pluggedCopy(draft, id);
  return port && !isLeftOver(draft, port) ? port : undefined;
}

export const isLocal = (draft: Draft, id: string): boolean =>
  draft.isServicePort(id) || pluggedPort(draft, id) !== undefined;

export function leftOverWarning(draft: Draft, id: string): Row[] {
  const port = pluggedCopy(draft, id);
  if (!port || !isLeftOver(draft, port)) return [];
  // One that is stored as local is ours, and this pass deletes it.
  if (draft.stored.lookup("ports", id)?.["binding:host_id"] === draft.context.host) return [];
  const owner = belongsToRouter(port) ? `router ${port.device_id}` : `DHCP for network ${port.network_id}`;
  return [warning(`port ${id} passes nothing: it is left over from ${owner}, which is no longer on this node`)];
}
