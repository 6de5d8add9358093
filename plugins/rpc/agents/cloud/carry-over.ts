import { type Collection, DeviceOwner, type FloatingIp, type Port, type Resource } from "nucleon/internal";
import { parentIdsOf, routerWires } from "../router-resources.ts";
import type { CloudBuilder } from "./builder.ts";
import { belongsToRouter } from "./ports.ts";

type Parts = [Collection, readonly Resource[]][];

const publicAddress = (fip: FloatingIp): string => `${fip.floating_network_id} ${fip.floating_ip_address}`;

/** Adds those of the stored resources that the cloud lacks. What the server has described wins. */
function addMissing({ tables }: CloudBuilder, parts: Parts): void {
  for (const [collection, resources] of parts) {
    const table: Map<string, Resource> = tables[collection];
    for (const resource of resources) if (!table.has(resource.id)) table.set(resource.id, resource);
  }
}

/** Copies stored ports, without their filters and policies, with their networks and subnets. */
function carryPorts(cloud: CloudBuilder, ports: readonly Port[]): void {
  const { stored } = cloud;
  const cleared = (holder: "ports" | "networks"): object =>
    Object.fromEntries(cloud.shared.referenced.references[holder].map(([field]) => [field, null]));
  const bare = ports.map((port) => ({
    ...port,
    "binding:host_id": port.device_owner.startsWith("network:") ? port["binding:host_id"] : "",
    security_groups: undefined,
    ...cleared("ports"),
  }));
  const networkIds = [...new Set(ports.map(({ network_id }) => network_id))];
  addMissing(cloud, [
    ["ports", bare],
    ["subnets", networkIds.flatMap((id) => stored.subnetsOf(id))],
    ["networks", networkIds.map((id) => ({ ...stored.get("networks", id), ...cleared("networks") }))],
  ]);
}

function carryRouter(cloud: CloudBuilder, id: string): void {
  const { stored } = cloud;
  const router = stored.lookup("routers", id);
  // A floating IP that a described router now has stays with that one.
  const taken = new Set(cloud.routers.flatMap(({ floatingIps }) => floatingIps.map(({ fip }) => publicAddress(fip))));
  const floatingIps = stored.where("floatingips", "router_id", id).filter((fip) => !taken.has(publicAddress(fip)));
  const floatingIpIds = floatingIps.map((fip) => fip.id);
  addMissing(cloud, [
    ["routers", router ? [router] : []],
    ["floatingips", floatingIps],
  ]);

  const targets = floatingIps.map(({ port_id }): string | null | undefined => port_id);
  for (const wire of routerWires(cloud.context)) {
    const { collection } = wire.kind;
    const resources = parentIdsOf(wire, id, floatingIpIds).flatMap((parentId): readonly Resource[] =>
      stored.where(collection, wire.parent as "id", parentId).filter((one) => !cloud.deleted.has(one.id)),
    );
    addMissing(cloud, [[collection, resources]]);
    for (const resource of resources) targets.push(wire.target?.(resource).portId);
  }

  // The external network of another agent's router is not known, so all floating IP gateway ports stay.
  const isItsGateway = ({ network_id }: Port): boolean =>
    !router || router.external_gateway_info?.network_id === network_id;
  carryPorts(cloud, [
    ...stored.where("ports", "device_id", id).filter(belongsToRouter),
    ...stored.where("ports", "device_owner", DeviceOwner.FIP_GATEWAY).filter(isItsGateway),
    ...targets.flatMap((portId) => stored.lookup("ports", portId) ?? []),
  ]);
  for (const { network_id } of router?.distributed ? stored.interfacesOf(router) : [])
    for (const { mac_address, fixed_ips } of stored.portsOn(network_id)) {
      const ips = fixed_ips.map(({ ip_address }) => ip_address);
      cloud.addFdbEntry(network_id, mac_address, ips);
    }
}

/** Copies a preserved router, or a network's DHCP server, from the stored model. */
export function carryOver(cloud: CloudBuilder, collection: "networks" | "routers", id: string): void {
  if (collection === "routers") carryRouter(cloud, id);
  else carryPorts(cloud, cloud.stored.portsOn(id));
}
