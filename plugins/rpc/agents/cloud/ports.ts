import { DeviceOwner, derived, type Port, type Subnet } from "nucleon/internal";
import type { Draft } from "./draft.ts";
import { hostAt } from "./hosts.ts";
import { subnetsOn } from "./networks.ts";
import { isLocal, leftOverWarning, pluggedPort } from "./plugged.ts";
import { referencesOf } from "./referenced.ts";
import { type Row, reportTo, warning } from "./rows.ts";
import { screenPort } from "./screening.ts";
import { shutOffSegment } from "./segments.ts";

/** A port, unless it or its network is unknown, and what goes with it. */
export interface AssembledPort {
  port?: Port;
  rows: Row[];
}

/** Of "NETWORK MAC". A message replaces a network's whole FDB, and only the ports that have moved are to follow. */
const endpointOf = derived((draft: Draft, key: string) => {
  const [network, mac] = key.split(" ") as [string, string];
  return draft.shared.population?.tables.get(network)?.entries.get(mac)?.endpoint;
});

function hostOf(draft: Draft, port: Port, isHere: boolean, rows: Row[]): string {
  if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE) return "";
  if (isHere) return draft.context.host;
  const endpoint = endpointOf(draft, `${port.network_id} ${port.mac_address}`);
  return endpoint ? hostAt(draft, endpoint, rows) : "";
}

/** A port that no agent describes, screened. It has no filters here. */
export function remotePort(draft: Draft, port: Port, subnets: ReadonlyMap<string, Subnet>, rows: Row[]): Port {
  const fields = { "binding:host_id": hostOf(draft, port, false, rows), port_security_enabled: false };
  return screenPort({ ...port, ...fields, security_groups: undefined }, subnets, reportTo(rows, "ports", port.id));
}

/** The fields that only the DHCP or the L3 agent gets, and so that a newer revision from another agent lacks. */
function extrasOf(draft: Draft, id: string): Partial<Port> {
  const extras: Partial<Port> = {};
  for (const { from, known } of draft.about("port", id)) {
    if (from === "dhcp") extras.dns_assignment = known.port.dns_assignment;
    if (from === "router") extras.address_scopes = known.port.address_scopes;
  }
  return extras;
}

/** The agents' copies of a port, merged and screened. */
export const describedPort = derived((draft: Draft, id: string): AssembledPort => {
  const latest = draft.latestPort(id);
  if (!latest) return { rows: [] };
  const [plugged, isHere] = [pluggedPort(draft, id), isLocal(draft, id)];
  const subnets = subnetsOn(draft, latest.port.network_id);
  const rows = [...leftOverWarning(draft, id), ...(subnets?.servesDhcp || plugged ? latest.warnings.map(warning) : [])];
  if (!subnets) return { rows };
  const merged = {
    ...latest.port,
    "binding:host_id": hostOf(draft, latest.port, isHere, rows),
    port_security_enabled: plugged?.port_security_enabled ?? false,
    security_groups: plugged?.security_groups,
    ...extrasOf(draft, id),
    ...referencesOf(draft, "ports", isHere ? (plugged ?? latest.port) : undefined, rows),
  };
  const report = reportTo(rows, "ports", id);
  const port = screenPort(merged, subnets.usable, report);
  return { port: isHere && subnets.segment ? shutOffSegment(draft, port, subnets, report) : port, rows };
});
