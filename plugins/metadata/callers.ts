import {
  type CloudIndex,
  contains,
  ipFromBytes,
  ipToBytes,
  isGuestPort,
  macFromBytes,
  parseIp,
  unique,
} from "nucleon/internal";
import { PLACE_HEADER } from "./proxies.ts";

/** The client, as the proxy's headers name it. It has either a router or a network. */
export interface Caller {
  routerId?: string;
  networkId?: string;
  ip: string;
  /** Given when the address is link-local. No port lists such an address, so the port is to be found by this MAC. */
  mac?: string;
}

export interface Instance {
  id: string;
  projectId: string;
}

/** Finds the client's instance: undefined unless exactly one port fits. It throws when it cannot tell. */
export type FindInstance = (caller: Caller) => Instance | undefined | Promise<Instance | undefined>;

/** The MAC in an EUI-64 link-local address. */
function macBehind(ip: string): string | undefined {
  const [a = 0, b = 0, c = 0, high, low, ...rest] = ipToBytes(ip).slice(8);
  const isMade = contains("fe80::/64", ip) && high === 0xff && low === 0xfe;
  return isMade ? macFromBytes([a ^ 2, b, c, ...rest]) : undefined;
}

export function callerOf(headers: Headers): Caller | undefined {
  const [routerId, networkId] = [PLACE_HEADER.router, PLACE_HEADER.network].map(
    (name) => headers.get(name) ?? undefined,
  );
  // Take the last address, unmapped: Neutron's own proxy appends to the guest's header, and writes IPv4 as mapped IPv6.
  const written = parseIp(headers.get("X-Forwarded-For")?.split(",").at(-1)?.trim() ?? "");
  if (written === undefined || (routerId === undefined) === (networkId === undefined)) return undefined;
  const ip = contains("::ffff:0:0/96", written) ? ipFromBytes(ipToBytes(written).slice(12)) : written;
  return { routerId, networkId, ip, mac: macBehind(ip) };
}

/** The instance of the one guest port that matches the caller. Without a `device_id`, the port's id is used. */
export function instanceIn(cloud: CloudIndex, { routerId, networkId = "", ip, mac }: Caller): Instance | undefined {
  const router = cloud.lookup("routers", routerId);
  const networks = router ? cloud.interfacesOf(router).map(({ network_id }) => network_id) : [networkId];
  const [port, second] = unique(networks)
    .flatMap((id) => cloud.portsOn(id))
    .filter((one) => (mac ? one.mac_address === mac : one.fixed_ips.some(({ ip_address }) => ip_address === ip)));
  if (!port || second || !isGuestPort(port)) return undefined;
  return { id: port.device_id || port.id, projectId: port.project_id ?? "" };
}
