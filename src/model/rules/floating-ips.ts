interface Owned {
  project_id?: string;
}

/** A router with an interface on a port's subnet, and its gateway on the floating IP's network. */
export interface Carrier<R extends Owned> {
  router: R;
  /** Its interface has the subnet's gateway address. */
  isGateway: boolean;
}

/**
 * The routers that may translate a port's floating IP, the best first. Any project can put its router on a shared
 * network, and must not get its neighbours' traffic by that. A router without a project is the operator's.
 */
export function fitCarriers<R extends Owned>(carriers: readonly Carrier<R>[], network: Owned, port: Owned): R[] {
  const isOf = (router: R, { project_id }: Owned): boolean => (router.project_id ?? project_id) === project_id;
  return carriers
    .filter(({ router, isGateway }) => isGateway || isOf(router, network) || isOf(router, port))
    .sort((a, b) => Number(b.isGateway) - Number(a.isGateway))
    .map(({ router }) => router);
}
