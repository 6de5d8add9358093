import { DeviceOwner, derived, destinationOf, type Port, type Subnet } from "nucleon/internal";
import { otherHostsOf } from "../migrations.ts";
import type { Draft } from "./draft.ts";
import { hostAt } from "./hosts.ts";
import { migratingOn, subnetsOn } from "./networks.ts";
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

/** Of "NETWORK MAC", while the port migrates. Never this host, where only a plugged port with its filters may be. */
const migratingHostsOf = derived((draft: Draft, key: string) => {
  const [network, mac] = key.split(" ") as [string, string];
  const ports = migratingOn(draft, network).filter((one) => one.mac === mac);
  return otherHostsOf(ports, draft.context.host);
});

type Binding = Pick<Port, "binding:host_id" | "binding:profile">;

const boundTo = (host: string, migrating_to?: string): Binding => ({
  "binding:host_id": host,
  "binding:profile": migrating_to ? { migrating_to } : undefined,
});

function localBinding({ context: { host } }: Draft, plugged: Port | undefined): Binding {
  const hosts = plugged && destinationOf(plugged) ? [plugged["binding:host_id"], destinationOf(plugged)] : [];
  return hosts.includes(host) ? boundTo(hosts[0] as string, hosts[1]) : boundTo(host);
}

function remoteBinding(draft: Draft, port: Port, rows: Row[]): Binding {
  const key = `${port.network_id} ${port.mac_address}`;
  const [host, destination] = migratingHostsOf(draft, key);
  if (host) return boundTo(host, destination);
  const endpoint = endpointOf(draft, key);
  return boundTo(endpoint ? hostAt(draft, endpoint, rows) : "");
}

function bindingOf(draft: Draft, port: Port, isHere: boolean, rows: Row[]): Binding {
  if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE) return boundTo("");
  return isHere ? localBinding(draft, pluggedPort(draft, port.id)) : remoteBinding(draft, port, rows);
}

/** A port that no agent describes, screened. It has no filters here. */
export function remotePort(draft: Draft, port: Port, subnets: ReadonlyMap<string, Subnet>, rows: Row[]): Port {
  const fields = { ...bindingOf(draft, port, false, rows), port_security_enabled: false };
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
    ...bindingOf(draft, latest.port, isHere, rows),
    port_security_enabled: plugged?.port_security_enabled ?? false,
    security_groups: plugged?.security_groups,
    ...extrasOf(draft, id),
    ...referencesOf(draft, "ports", isHere ? (plugged ?? latest.port) : undefined, rows),
  };
  const report = reportTo(rows, "ports", id);
  const port = screenPort(merged, subnets.usable, report);
  return { port: isHere && subnets.segment ? shutOffSegment(draft, port, subnets, report) : port, rows };
});
