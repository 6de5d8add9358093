import type { Cloud, Collection, FixedIp, Resource, ResourceOf } from "./resources.ts";

export interface ResourceRef {
  collection: Collection;
  id: string;
}

/** The cloud without these resources, nor what cannot work without them. Nothing that stays passes more than before. */
export function omit(cloud: Cloud, refs: readonly ResourceRef[]): Cloud {
  const gone = new Set(refs.map(({ collection, id }) => `${collection}/${id}`));
  const isGone = (collection: Collection, id: string | null | undefined): boolean => gone.has(`${collection}/${id}`);
  function keep<C extends Collection>(collection: C, isOrphan?: (one: ResourceOf[C]) => boolean): ResourceOf[C][] {
    const all = cloud[collection] as (ResourceOf[C] & Resource)[];
    for (const one of all) if (isOrphan?.(one)) gone.add(`${collection}/${one.id}`);
    return all.filter(({ id }) => !isGone(collection, id));
  }
  const standing = (ips: readonly FixedIp[]): FixedIp[] => ips.filter(({ subnet_id }) => !isGone("subnets", subnet_id));

  const networks = keep("networks", ({ qos_policy_id }) => isGone("qos_policies", qos_policy_id));
  const subnets = keep("subnets", ({ network_id }) => isGone("networks", network_id));
  const routers = keep("routers").map(({ external_gateway_info: gateway, ...router }) => ({
    ...router,
    interfaces: router.interfaces.filter((id) => !isGone("subnets", id)),
    external_gateway_info:
      gateway && !isGone("networks", gateway.network_id)
        ? { ...gateway, external_fixed_ips: standing(gateway.external_fixed_ips) }
        : null,
  }));
  const ports = keep(
    "ports",
    ({ network_id, device_id, qos_policy_id, fixed_ips }) =>
      isGone("networks", network_id) ||
      isGone("routers", device_id) ||
      isGone("qos_policies", qos_policy_id) ||
      (fixed_ips.length > 0 && standing(fixed_ips).length === 0),
  ).map((port) => ({
    ...port,
    fixed_ips: standing(port.fixed_ips),
    ...(port.security_groups && {
      security_groups: port.security_groups.filter((id) => !isGone("security_groups", id)),
    }),
  }));
  return {
    ...cloud,
    networks,
    subnets,
    routers,
    ports,
    floatingips: keep(
      "floatingips",
      (fip) =>
        isGone("networks", fip.floating_network_id) || isGone("ports", fip.port_id) || isGone("routers", fip.router_id),
    ),
    security_groups: keep("security_groups"),
    address_groups: keep("address_groups"),
    security_group_rules: keep(
      "security_group_rules",
      (rule) =>
        isGone("security_groups", rule.security_group_id) ||
        isGone("security_groups", rule.remote_group_id) ||
        isGone("address_groups", rule.remote_address_group_id),
    ),
    metering_labels: keep("metering_labels"),
    metering_label_rules: keep("metering_label_rules", (rule) => isGone("metering_labels", rule.metering_label_id)),
    qos_policies: keep("qos_policies"),
  };
}
