import { deriveId } from "nucleon/internal";
import { portStub } from "../../wire/resources.ts";
import type { CloudBuilder } from "./builder.ts";
import { hostAt } from "./hosts.ts";

/** Marks the ports of HA routers that this node does not have, so that its switch follows their failovers. */
export function addRoamingPorts(cloud: CloudBuilder): void {
  const { tables, shared } = cloud;
  const ports = Map.groupBy(tables.ports.values(), ({ network_id }) => network_id);
  for (const { id, hosts } of tables.networks.values()) {
    const fdb = hosts?.includes(cloud.context.host) ? shared.population?.tables.get(id) : undefined;
    for (const [mac, endpoints] of fdb?.roaming ?? []) {
      const known = ports.get(id)?.find(({ mac_address }) => mac_address === mac);
      // Where DHCP is served all ports are known, so an unknown one has been deleted.
      if (known ? tables.routers.has(known.device_id) : cloud.dhcpSubnets.has(id)) continue;
      const port = known ?? portStub(deriveId("ports", id, mac), id, mac);
      cloud.add("ports", [{ ...port, ha_hosts: endpoints.map((endpoint) => hostAt(cloud, endpoint)).sort() }]);
    }
  }
}
