import { indexBy, unique } from "../../util/collections.ts";
import { needsOneHost } from "../agreement.ts";
import { CloudIndex } from "../cloud-index.ts";
import { inNameOrder, pickStably } from "../derive.ts";
import type { Entry } from "../drafts.ts";
import { labelOf } from "../registry.ts";
import { DeviceOwner, isRouterInterface, isRouterPort, type Port, type Router, type Subnet } from "../resources.ts";
import type { Fault } from "../rules/fault.ts";
import { LIMITS, sizeFaults } from "../rules/limits.ts";
import { attachmentFaults, interfaceFaults } from "../rules/routers.ts";
import { routeFaults } from "../rules/routes.ts";
import { enforce, report } from "./faults.ts";
import { haHostsOf, heldHostsOf, isHa, placeHaRouters } from "./ha-routers.ts";
import { findHost, hostsWithRole } from "./hosts.ts";
import type { Ipam } from "./ipam.ts";
import type { Resolver } from "./resolver.ts";
import type { ServiceAddresses } from "./service-addresses.ts";
import { addGatewayPort, addInterfacePorts, addSnatPorts, interfaceOwner } from "./service-ports.ts";

/** An interface names a subnet, or a network for all of its subnets that have a gateway. */
function interfaceSubnets(resolver: Resolver, addresses: Ipam, entry: Entry<"routers">): string[] {
  const subnets = entry.draft.interfaces.flatMap((reference, index) => {
    const path = ["interfaces", index];
    const [network, ...others] =
      resolver.matches("subnets", reference).length > 0 ? [] : resolver.matches("networks", reference);
    const found =
      network && others.length === 0
        ? addresses.subnetsOf(network.id)
        : [resolver.find("subnets", reference, entry, path) ?? []].flat();
    const routable = found.filter((subnet) => interfaceFaults(path, subnet).length === 0);
    if (routable.length === 0)
      report(
        resolver,
        entry,
        found.flatMap((subnet) => interfaceFaults(path, subnet)),
      );
    if (network && found.length === 0 && !resolver.lacksSome("subnets"))
      resolver.refuse(
        entry,
        path,
        `${reference} has no gateway address for the router to hold`,
        "Give the network a subnet.",
      );
    return routable;
  });
  return unique(subnets.map(({ id }) => id));
}

/** The host that a command named, or that already runs the router. With neither, it is the first that may. */
function hostForCommand(resolver: Resolver, { draft }: Entry<"routers">, router: Router): string | undefined {
  const { options, stored } = resolver;
  const old = stored.lookup("routers", router.id);
  const staysOnOne = old && needsOneHost(old) && !router.ha;
  if (draft.host && (staysOnOne || !options.isHostDefaulted?.(router.name, "next"))) return draft.host;
  const names = router.ha ? haHostsOf(resolver, router) : hostsWithRole(resolver, "l3");
  return inNameOrder(names.map((name) => ({ name })))[0]?.name;
}

/** The host that is named, or that the router's own ports are bound to, or that it is held to, or else a stable pick. */
function placeRouter(resolver: Resolver, entry: Entry<"routers">, router: Router, ports: readonly Port[]): string {
  const candidates = hostsWithRole(resolver, "l3");
  const { options } = resolver;
  const isCommand = entry.source === "command";
  // A node alone runs it anyway, but remembers the --bind-host for when the hosts are added.
  if (resolver.cloud.hosts.length === 0)
    return (isCommand && !options.isHostDefaulted?.(router.name, "next") && entry.draft.host) || options.host;
  const named = isCommand ? hostForCommand(resolver, entry, router) : entry.draft.host;
  const written = named && findHost(resolver, named, entry, ["host"]);
  if (written && !candidates.includes(written) && resolver.get("hosts", written)) {
    resolver.refuse(
      entry,
      ["host"],
      `host ${written} does not have the role l3`,
      "Give it the role, or name another host.",
    );
  }
  const bound = ports.map((port) => port["binding:host_id"]).find((host) => candidates.includes(host));
  const host = written || bound || heldHostsOf(resolver, entry, router).host[0] || pickStably(candidates, router.id);
  const needsOne = !router.distributed || entry.draft.external_gateway_info !== null;
  if (!host && needsOne && !resolver.lacksSome("hosts"))
    resolver.refuse(entry, [], `no host can carry ${labelOf("routers", router)}`, "Add l3 to the roles of a host.");
  return host ?? "";
}

export function resolveRouters(
  resolver: Resolver,
  services: ServiceAddresses,
  entries: readonly Entry<"routers">[],
): void {
  const addresses = services.ipam;
  const added = entries.flatMap((entry) => {
    const { admin_state_up, distributed, routes } = entry.draft;
    const router: Router = {
      ...resolver.identify("routers", entry),
      admin_state_up,
      distributed,
      interfaces: interfaceSubnets(resolver, addresses, entry),
      routes: [...indexBy(routes, ({ destination, nexthop }) => `${destination} ${nexthop}`).values()],
      external_gateway_info: null,
      host: "",
    };
    const ha = isHa(resolver, entry, router);
    if (ha !== undefined) router.ha = ha;
    return resolver.add("routers", router, entry) ? [{ entry, router }] : [];
  });

  const declared = Map.groupBy(resolver.cloud.ports.filter(isRouterPort), (port) =>
    resolver.find("routers", port.device_id, resolver.placeOf("ports", port), ["device_id"]),
  );

  for (const { entry, router } of added) router.host = placeRouter(resolver, entry, router, declared.get(router) ?? []);
  placeHaRouters(resolver, added);
  for (const { entry, router } of added) {
    const ports = declared.get(router) ?? [];
    for (const port of ports) {
      port.device_id = router.id;
      port["binding:host_id"] = router.distributed && isRouterInterface(port) ? "" : router.host;
      if (isRouterInterface(port)) port.device_owner = interfaceOwner(router);
    }
    const interfaces = addInterfacePorts(resolver, addresses, entry, router, ports);
    addGatewayPort(resolver, addresses, entry, router, ports);
    if (router.distributed && router.external_gateway_info)
      addSnatPorts(resolver, services, entry, router, interfaces, ports);
  }
}

const addressesOf = (ports: readonly Port[]): string[] =>
  ports.flatMap((port) => port.fixed_ips.map((ip) => ip.ip_address));

/** Its interfaces' subnets, and all of its gateway's network. */
const attachedSubnets = (index: CloudIndex, ports: readonly Port[]): Subnet[] =>
  ports.flatMap((port) => {
    if (port.device_owner === DeviceOwner.ROUTER_GATEWAY) return index.subnetsOf(port.network_id);
    const held = isRouterInterface(port) ? port.fixed_ips : [];
    return unique(held.flatMap(({ subnet_id }) => index.lookup("subnets", subnet_id) ?? []));
  });

const portsOf = (index: CloudIndex, { id }: Router): Port[] =>
  index.where("ports", "device_id", id).filter(isRouterPort);

function faultsOfRoutes(index: CloudIndex, router: Router): Fault[] {
  const ports = portsOf(index, router);
  const cidrs = attachedSubnets(index, ports).map(({ cidr }) => cidr);
  const external = index.subnetsOf(router.external_gateway_info?.network_id ?? "");
  return routeFaults(router.routes, { cidrs, addresses: addressesOf(ports), external });
}

/** What can be checked only once the routers' ports have their addresses. */
export function checkRouters(resolver: Resolver): void {
  const next = new CloudIndex(resolver.cloud);
  for (const router of resolver.cloud.routers) {
    report(
      resolver,
      resolver.placeOf("routers", router),
      attachmentFaults(attachedSubnets(next, portsOf(next, router))),
    );
    if (router.routes.length === 0) continue;
    enforce(resolver, "routers", router, sizeFaults);
    if (!resolver.lacksSome("subnets") && router.routes.length <= LIMITS.routes)
      enforce(resolver, "routers", router, (one) => faultsOfRoutes(one === router ? next : resolver.stored, one));
  }
}
