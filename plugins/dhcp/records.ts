// The DNS records that a network's dnsmasq serves: its own guests', and those of the networks that share a router with it.
import {
  DeviceOwner,
  derived,
  isGuestPort,
  isRouterInterface,
  memo,
  type Network,
  type Node,
  type Port,
  unique,
} from "nucleon/internal";
import { derivedName, guestNames, hostNameIn, isDerivedName, portNameOf } from "./names.ts";
import { dhcpServerOn } from "./servers.ts";

/** A line of a hosts file. The first name is that of the PTR record. */
interface HostRecord {
  ip: string;
  subnetId: string;
  names: string[];
}

const lineOf = ({ ip, names }: HostRecord): string =>
  `${ip}\t${names.map((name) => (name.includes(".") ? `${name}.` : name)).join(" ")}`;

const projectOf = ({ project_id }: Network): string => project_id ?? "";
const isGateway = ({ device_owner }: Port): boolean => device_owner === DeviceOwner.ROUTER_GATEWAY;

const guestsOn = (node: Node, { id }: Network): Port[] => node.portsOn(id).filter(isGuestPort);

/** Under a server, a node knows that flag only from a router of its own. */
const isExternal = (node: Node, network: Network): boolean =>
  network["router:external"] || node.portsOn(network.id).some(isGateway);

/** Whether only the network's own project can query its DNS server, which tells everyone the same. */
function isPrivate(node: Node, network: Network): boolean {
  if (node.model.serverDriven && (network.shared || isExternal(node, network))) return false;
  const isForeign = (port: Port): boolean => {
    const owner = isGateway(port) ? node.lookup("routers", port.device_id) : isGuestPort(port) ? port : undefined;
    return Boolean(owner?.project_id) && owner?.project_id !== projectOf(network);
  };
  return !node.portsOn(network.id).some(isForeign);
}

interface Directory {
  /** The FQDN that DHCP gives each address. */
  hostNames: ReadonlyMap<string, string>;
  records: readonly HostRecord[];
}

export const directoryOf = derived((node: Node, network: Network): Directory => {
  // Neutron's agent also names the ports of routers and DHCP servers.
  const guests = node.underNeutron ? node.portsOn(network.id) : guestsOn(node, network);
  const hostNames = guestNames(node, network, guests);
  const taken = new Set([...hostNames.values()].map(hostNameIn));
  const showsPortNames = !node.underNeutron && isPrivate(node, network);
  const records = guests.flatMap((port) => {
    const own = showsPortNames ? portNameOf(node, network, port) : undefined;
    // A `dns_name` was asked for, so it wins over a port that is merely called the same.
    const alias = own && !taken.has(hostNameIn(own)) ? [own] : [];
    return port.fixed_ips.map(({ ip_address: ip, subnet_id: subnetId }) => {
      const host = hostNames.get(ip) as string;
      const fqdns = hostNameIn(host) === derivedName(ip) ? [...alias, host] : [host, ...alias];
      return { ip, subnetId, names: unique(fqdns.flatMap((fqdn) => [fqdn, hostNameIn(fqdn)])) };
    });
  });
  return { hostNames, records };
});

/** Under a server, a node knows all of a network's ports only if it serves its DHCP. */
function sharesNames(node: Node, network: Network): boolean {
  const isKnown = !node.model.serverDriven || dhcpServerOn(node, network.id) !== undefined;
  return isKnown && !isExternal(node, network) && isPrivate(node, network);
}

/**
 * The lines that each of a project's networks on some routers shows to the others: its addresses on attached subnets.
 * A name that several of them have is left out, so that it never leads to another network's port. The key is a JSON
 * list: the project, and then the routers.
 */
const neighbourhoodOf = derived((node: Node, key: string): ReadonlyMap<Network, string> => {
  const [project, ...routers]: string[] = JSON.parse(key);
  const interfaces = routers.flatMap((id) => node.where("ports", "device_id", id).filter(isRouterInterface));
  const ids = unique(interfaces.map(({ network_id }) => network_id)).sort();
  if (ids.length < 2) return new Map();
  const attached = new Set(interfaces.flatMap(({ fixed_ips }) => fixed_ips.map(({ subnet_id }) => subnet_id)));
  const networks = ids
    .flatMap((id) => node.lookup("networks", id) ?? [])
    .filter((network) => projectOf(network) === project && sharesNames(node, network));

  const isAnothers = (name: string, ip: string): boolean =>
    isDerivedName(hostNameIn(name)) && hostNameIn(name) !== derivedName(ip);
  const holders = new Map<string, Set<Network>>();
  for (const network of networks)
    for (const { ip, names } of directoryOf(node, network).records)
      for (const name of names) if (!isAnothers(name, ip)) memo(holders, name, () => new Set()).add(network);

  const shownBy = (network: Network): string[] =>
    directoryOf(node, network).records.flatMap((record) => {
      const names = record.names.filter((name) => !isAnothers(name, record.ip) && holders.get(name)?.size === 1);
      return attached.has(record.subnetId) && names.length > 0 ? lineOf({ ...record, names }) : [];
    });
  return new Map(networks.map((network) => [network, shownBy(network).join("\n")]));
});

function neighbourLines(node: Node, network: Network): string[] {
  if (!sharesNames(node, network)) return [];
  const interfaces = node.portsOn(network.id).filter(isRouterInterface);
  const routers = unique(interfaces.flatMap(({ device_id }) => device_id || [])).sort();
  const shown = neighbourhoodOf(node, JSON.stringify([projectOf(network), ...routers]));
  return [...shown].flatMap(([other, lines]) => (other === network || lines === "" ? [] : lines));
}

/** The network's hosts file. Its own records come first, since dnsmasq takes an address's first line for its PTR. */
export const recordLines = (node: Node, network: Network): string[] => [
  ...directoryOf(node, network).records.map(lineOf),
  ...neighbourLines(node, network),
];
