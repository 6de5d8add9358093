import { defaultGateway, defaultPools, type Locator, type ModelEdit, type Subnet, same } from "nucleon/internal";

/** A gateway and pools that were never chosen follow the CIDR when it changes. */
export function putSubnet(
  edit: ModelEdit,
  existing: Subnet | undefined,
  fields: Record<string, unknown>,
  at: Locator,
): void {
  const implied = existing && {
    ip_version: undefined,
    ...(existing.gateway_ip === defaultGateway(existing.cidr) && { gateway_ip: undefined }),
    ...(same(existing.allocation_pools, defaultPools(existing.cidr, existing.gateway_ip)) && {
      allocation_pools: undefined,
    }),
  };
  edit.put("subnets", existing && ({ ...existing, ...implied } as unknown as Subnet), fields, at);
}
