import { familyOf, overlaps } from "../../addresses/ip.ts";
import { memo } from "../../util/collections.ts";
import type { Entry } from "../drafts.ts";
import { labelOf } from "../registry.ts";
import type { Subnet } from "../resources.ts";
import { defaultGateway, defaultPools, IPV6_LEAST_MTU, subnetFaults } from "../rules/subnets.ts";
import { enforce } from "./faults.ts";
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
    if (subnet.ip_version === 6 && network.mtu < IPV6_LEAST_MTU)
      resolver.refuse(
        entry,
        ["cidr"],
        `IPv6 needs an MTU of ${IPV6_LEAST_MTU}, and ${labelOf("networks", network)} has ${network.mtu}`,
        "Raise the network's mtu.",
      );
    if (!resolver.add("subnets", subnet, entry)) continue;

    const siblings = memo(byNetwork, network.id, () => []);
    const clash = siblings.find((other) => overlaps(other.cidr, subnet.cidr));
    if (clash)
      resolver.refuse(
        entry,
        ["cidr"],
        `${subnet.cidr} overlaps ${labelOf("subnets", clash)} (${clash.cidr})`,
        "Subnets of one network must not overlap.",
      );
    siblings.push(subnet);
  }
}
