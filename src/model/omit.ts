import { allKinds, referencesOf } from "./registry.ts";
import { type Cloud, type Collection, type FixedIp, fieldOf, type Resource, type ResourceOf } from "./resources.ts";

export interface ResourceRef {
  collection: Collection;
  id: string;
}

type IsGone = (collection: Collection, id: unknown) => boolean;

/** What is left of a resource once others are gone, beyond its plain references. Undefined when nothing is. */
type Trimmers = { [C in Collection]?: (resource: ResourceOf[C]) => ResourceOf[C] | undefined };

function coreTrimmers(isGone: IsGone): Trimmers {
  const standing = (ips: readonly FixedIp[]): FixedIp[] => ips.filter(({ subnet_id }) => !isGone("subnets", subnet_id));
  return {
    routers: ({ external_gateway_info: gateway, ...router }) => ({
      ...router,
      interfaces: router.interfaces.filter((id) => !isGone("subnets", id)),
      external_gateway_info:
        gateway && !isGone("networks", gateway.network_id)
          ? { ...gateway, external_fixed_ips: standing(gateway.external_fixed_ips) }
          : null,
    }),
    ports(port) {
      const fixed_ips = standing(port.fixed_ips);
      const isOrphan = isGone("routers", port.device_id) || (port.fixed_ips.length > 0 && fixed_ips.length === 0);
      return isOrphan ? undefined : { ...port, fixed_ips };
    },
    floatingips: (fip) => (isGone("routers", fip.router_id) ? undefined : fip),
  };
}

/**
 * The cloud without these resources, nor what refers to them; a list of references only loses the entry. Nothing that
 * stays passes more than before.
 */
export function omit(cloud: Cloud, refs: readonly ResourceRef[]): Cloud {
  const gone = new Set(refs.map(({ collection, id }) => `${collection}/${id}`));
  const isGone: IsGone = (collection, id) => gone.has(`${collection}/${id}`);
  const trimmers = coreTrimmers(isGone) as Partial<Record<Collection, (resource: Resource) => Resource | undefined>>;
  const left: Record<Collection, Resource[]> = { ...cloud };
  for (const { collection } of allKinds()) {
    const references = referencesOf(collection);
    const remainderOf = (resource: Resource): Resource | undefined => {
      let rest = resource;
      for (const [field, { to }] of references) {
        const held = fieldOf(resource, field);
        if (Array.isArray(held)) rest = { ...rest, [field]: held.filter((id) => !isGone(to, id)) };
        else if (isGone(to, held)) return undefined;
      }
      const trim = trimmers[collection];
      return trim ? trim(rest) : rest;
    };
    left[collection] = left[collection].flatMap((resource) => {
      const rest = isGone(collection, resource.id) ? undefined : remainderOf(resource);
      if (!rest) gone.add(`${collection}/${resource.id}`);
      return rest ?? [];
    });
  }
  return left as Cloud;
}
