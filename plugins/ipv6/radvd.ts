import { join } from "node:path";
import {
  asFile,
  type DaemonObject,
  type Ipv6Mode,
  isAutoAddressed,
  labelOf,
  linkLocalOf,
  type Node,
  type Port,
  type Router,
  type Subnet,
  unique,
} from "nucleon/internal";
import { interfaceDevice, routerNamespaceName, routesByFlows } from "../l3/index.ts";
import { ipv6Options } from "./options.ts";

/** Either of the two fields says how guests get addresses. Where both are given, they agree. */
export const modeOf = (subnet: Subnet): Ipv6Mode | null => subnet.ipv6_ra_mode ?? subnet.ipv6_address_mode;

export const ipv6SubnetsOf = (node: Node, { fixed_ips }: Port): Subnet[] =>
  unique(fixed_ips.map(({ subnet_id }) => node.get("subnets", subnet_id))).filter(({ ip_version }) => ip_version === 6);

export const holds = ({ fixed_ips }: Port, ip: string | null): boolean =>
  fixed_ips.some(({ ip_address }) => ip_address === ip);

/**
 * Whether the router belongs to the network's owner. In a file, one of no project is the operator's; a server may leave
 * the owner unknown.
 */
function isOwnersRouter(node: Node, router: Router, port: Port): boolean {
  if (!router.project_id) return !node.model.serverDriven;
  return router.project_id === node.get("networks", port.network_id).project_id;
}

/**
 * The subnets that an interface advertises. Another project's router on a shared network gets only those whose gateway
 * it is, since every guest accepts its RAs.
 */
export const advertisedSubnets = (node: Node, router: Router, port: Port): Subnet[] =>
  ipv6SubnetsOf(node, port).filter(({ gateway_ip }) => holds(port, gateway_ip) || isOwnersRouter(node, router, port));

export const advertisingInterfaces = (node: Node, router: Router): Port[] =>
  node.interfacesOf(router).filter((port) => advertisedSubnets(node, router, port).length > 0);

/** Writes `::1` as `0::1`, since radvd cannot parse the former. */
const spelled = (address: string): string => address.replace(/^::(?=\w)/, "0::");

/** radvd's limit for one option. */
const MAX_NAME_SERVERS = 3;

/** The longest that RFC 4861 allows a default route, in seconds. */
const MAX_LIFETIME = 9000;

function interfaceBlock(node: Node, router: Router, port: Port): string[] {
  const subnets = advertisedSubnets(node, router, port);
  const modes = subnets.map(modeOf);
  const others = node.portsOn(port.network_id).filter((other) => other !== port);
  const isSecondRouter = subnets.every(({ gateway_ip }) => others.some((other) => holds(other, gateway_ip)));
  const nameServers = unique(subnets.flatMap((subnet) => (modeOf(subnet) ? subnet.dns_nameservers : [])))
    .filter((ip) => ip !== "::")
    .slice(0, MAX_NAME_SERVERS);
  const max = node.option(ipv6Options.maxInterval);
  // A router made of flows gets the longest lifetime, since it keeps routing while its one advertising host is down.
  const lifetime = routesByFlows(node, router) ? MAX_LIFETIME : undefined;
  const settings = [
    "AdvSendAdvert on",
    // Keep running while the device is recreated.
    "IgnoreIfMissing on",
    `MinRtrAdvInterval ${node.option(ipv6Options.minInterval)}`,
    `MaxRtrAdvInterval ${max}`,
    `AdvLinkMTU ${node.get("networks", port.network_id).mtu}`,
    isSecondRouter ? "AdvDefaultLifetime 0" : lifetime !== undefined && `AdvDefaultLifetime ${lifetime}`,
    modes.includes("dhcpv6-stateful") && "AdvManagedFlag on",
    modes.some((mode) => mode?.startsWith("dhcpv6")) && "AdvOtherConfigFlag on",
    // Pin the source address, since the device may also hold the link-local metadata address.
    `AdvRASrcAddress { ${linkLocalOf(port.mac_address)}; }`,
    ...subnets
      .filter(modeOf)
      .map(
        (subnet) =>
          `prefix ${spelled(subnet.cidr)} { AdvOnLink on; AdvAutonomous ${isAutoAddressed(subnet) ? "on" : "off"}; }`,
      ),
    ...subnets
      .flatMap(({ host_routes }) => host_routes)
      .filter(({ nexthop }) => holds(port, nexthop))
      .map(({ destination }) => `route ${spelled(destination)} { ${lifetime ? `AdvRouteLifetime ${lifetime}; ` : ""}}`),
    // RDNSS outlives three intervals, so that one lost RA does not cost a VM its name servers.
    nameServers.length > 0 &&
      `RDNSS ${nameServers.map(spelled).join(" ")} { AdvRDNSSLifetime ${lifetime ?? 3 * max}; }`,
  ].filter((setting) => setting !== false);
  return [`interface ${interfaceDevice(port)} {`, ...settings.map((setting) => `  ${setting};`), "};"];
}

export const folderOf = (node: Node, { id }: Router): string => join(node.context.statePath, "radvd", id);

export function radvd(node: Node, router: Router): DaemonObject {
  const { statePath } = node.context;
  const folder = folderOf(node, router);
  const user = node.option(ipv6Options.user) ?? "nobody";
  const content = asFile(advertisingInterfaces(node, router).flatMap((port) => interfaceBlock(node, router, port)));
  const neutronsFolder = node.option(ipv6Options.neutronsFolder) ?? join(statePath, "ra");
  return {
    kind: "daemon",
    id: `radvd of ${labelOf("routers", router)}`,
    netns: routerNamespaceName(router),
    folder,
    argv: ["radvd", "-C", join(folder, "radvd.conf"), "-p", join(folder, "pid"), "-m", "syslog", "-u", user],
    files: [{ name: "radvd.conf", content, onChange: "reload" }],
    dropsRoot: user !== "root",
    // Suppress its final zero-lifetime RA, which would remove the VMs' default route even on a move or a restart.
    endsSilently: true,
    succeeds: [
      join(neutronsFolder, `${router.id}.radvd.conf`),
      join(statePath, "external/pids", `${router.id}.pid.radvd`),
    ],
  };
}
