// Copies the preserved routers, and networks' DHCP servers, from the stored model.
import {
  branch,
  DeviceOwner,
  derived,
  type FloatingIp,
  memo,
  type Network,
  type Port,
  type Resource,
  type Subnet,
} from "nucleon/internal";
import { parentIdsOf, routerWires } from "../router-resources.ts";
import type { Draft } from "./draft.ts";
import { belongsToRouter } from "./plugged.ts";
import { referencesOf } from "./referenced.ts";
import { type Row, type RowOf, resourceRow } from "./rows.ts";

/** What is kept of a network. It counts only where the server has described nothing with the same id. */
interface CarriedNetwork {
  network: Network;
  subnets: readonly Subnet[];
  ports: Port[];
}

interface Carried {
  /** The routers, with their floating IPs and other resources. */
  rows: Row[];
  networks: Map<string, CarriedNetwork>;
  /** By network, the ports that a distributed router has ARP entries for. */
  neighbours: Map<string, readonly Port[]>;
}

const publicAddress = (fip: FloatingIp): string => `${fip.floating_network_id} ${fip.floating_ip_address}`;

const byPublicAddress = ({ known }: RowOf<"router">): string[] =>
  known.floatingIps.map(({ fip }) => publicAddress(fip));

/** Copies stored ports, without their filters and policies, with their networks and subnets. */
function carryPorts(draft: Draft, ports: readonly Port[], { networks }: Carried): void {
  const { stored } = draft;
  for (const port of ports)
    memo(
      networks,
      port.network_id,
      (): CarriedNetwork => ({
        network: { ...stored.get("networks", port.network_id), ...referencesOf(draft, "networks", undefined, []) },
        subnets: stored.subnetsOf(port.network_id),
        ports: [],
      }),
    ).ports.push({
      ...port,
      "binding:host_id": port.device_owner.startsWith("network:") ? port["binding:host_id"] : "",
      security_groups: undefined,
      ...referencesOf(draft, "ports", undefined, []),
    });
}

function carryRouter(draft: Draft, id: string, carried: Carried): void {
  const { stored } = draft;
  const router = stored.lookup("routers", id);
  // A floating IP that a described router now has stays with that one.
  const isFree = (fip: FloatingIp): boolean => draft.where("router", byPublicAddress, publicAddress(fip)).length === 0;
  const floatingIps = stored.where("floatingips", "router_id", id).filter(isFree);
  const floatingIpIds = floatingIps.map((fip) => fip.id);
  const { rows } = carried;
  if (router) rows.push(resourceRow("routers", { ...router, ...referencesOf(draft, "routers", router, rows) }));
  for (const fip of floatingIps)
    rows.push(resourceRow("floatingips", { ...fip, ...referencesOf(draft, "floatingips", fip, rows) }));

  const targets = floatingIps.map(({ port_id }): string | null | undefined => port_id);
  for (const wire of routerWires(draft.context)) {
    const { collection } = wire.kind;
    const resources = parentIdsOf(wire, id, floatingIpIds)
      .flatMap((parentId): readonly Resource[] => stored.where(collection, wire.parent as "id", parentId))
      .filter((one) => draft.about("deleted", one.id).length === 0);
    for (const resource of resources) {
      carried.rows.push(resourceRow(collection, resource));
      targets.push(wire.target?.(resource).portId);
    }
  }

  // The external network of another agent's router is not known, so all floating IP gateway ports stay.
  const isItsGateway = ({ network_id }: Port): boolean =>
    !router || router.external_gateway_info?.network_id === network_id;
  const ports = [
    ...stored.where("ports", "device_id", id).filter(belongsToRouter),
    ...stored.where("ports", "device_owner", DeviceOwner.FIP_GATEWAY).filter(isItsGateway),
    ...targets.flatMap((portId) => stored.lookup("ports", portId) ?? []),
  ];
  carryPorts(draft, ports, carried);
  for (const { network_id } of router?.distributed ? stored.interfacesOf(router) : [])
    carried.neighbours.set(network_id, stored.portsOn(network_id));
}

export const carriedOver = derived((draft: Draft): Carried => {
  const carried: Carried = { rows: [], networks: new Map(), neighbours: new Map() };
  for (const { collection, id } of draft.all("preserved")) {
    if (collection === "routers") carryRouter(draft, id, carried);
    else carryPorts(draft, draft.stored.portsOn(id), carried);
  }
  return carried;
});

export const carriedRouterRows = branch((draft: Draft) => carriedOver(draft).rows);
