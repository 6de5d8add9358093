import { familyOf } from "../../addresses/ip.ts";
import { memo } from "../../util/collections.ts";
import type { Entry } from "../drafts.ts";
import type { Subnet } from "../resources.ts";
import { defaultGateway, defaultPools, placementFaults, subnetFaults } from "../rules/subnets.ts";
import { enforce, report } from "./faults.ts";
import type { Resolver } from "./resolver.ts";

export function resolveSubnets(resolver: Resolver, entries: readonly Entry<"subnets">[]): void {
  const byNetwork = new Map<string, Subnet[]>();
  for (const entry of entries) {
    const { draft } = entry;
    const network = resolver.find("networks", draft.network_id, entry, ["network_id"]);
    if (!network) {
      resolver.reject("subnets", entry);
      continue;
    }
    const gateway = draft.gateway_ip === undefined ? defaultGateway(draft.cidr) : draft.gateway_ip;
    const subnet: Subnet = {
      ...resolver.identify("subnets", entry, `${network.id}/${draft.cidr}`),
      network_id: network.id,
      ip_version: familyOf(draft.cidr),
      cidr: draft.cidr,
      gateway_ip: gateway,
      enable_dhcp: draft.enable_dhcp,
      allocation_pools: draft.allocation_pools ?? defaultPools(draft.cidr, gateway),
      dns_nameservers: draft.dns_nameservers,
      host_routes: draft.host_routes,
      ipv6_ra_mode: draft.ipv6_ra_mode,
      ipv6_address_mode: draft.ipv6_address_mode,
    };
    enforce(resolver, "subnets", { ...subnet, ip_version: draft.ip_version ?? subnet.ip_version }, subnetFaults, entry);
    if (!resolver.add("subnets", subnet, entry)) continue;

    const siblings = memo(byNetwork, network.id, () => []);
    report(resolver, entry, placementFaults(subnet, network, siblings));
    siblings.push(subnet);
  }
}
