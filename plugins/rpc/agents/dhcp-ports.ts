// Which DHCP port of a network is this node's, and what it should be.
import { DeviceOwner, isRecord, memo, type Port, type Subnet } from "nucleon/internal";
import type { KnownPort } from "../wire/resources.ts";

const RESERVED = "reserved_dhcp_port";

const hostUuids = new Map<string, string>();

/** The `device_id` by which the server knows a host's DHCP port. */
export const dhcpDeviceId = (host: string, networkId: string): string =>
  `dhcp${memo(hostUuids, host, () => Bun.randomUUIDv5(host.split(".")[0] as string, "dns"))}-${networkId}`;

const recordsIn = (list: unknown): Record<string, unknown>[] => (Array.isArray(list) ? list.filter(isRecord) : []);

/**
 * Whether Neutron's agent would name a network's port and folder after its segment, as it does for a routed one since
 * release 22. The reply has no version, and 21 lists segments too. So it shows by a field that only later releases give
 * a subnet, or by a port that such an agent has made.
 */
export function isServedBySegment({ id, subnets, ports }: Record<string, unknown>): boolean {
  const routed = recordsIn(subnets).filter(({ segment_id }) => segment_id);
  const hasSuffix = ({ device_owner, device_id }: Record<string, unknown>): boolean =>
    device_owner === DeviceOwner.DHCP && String(device_id).includes(`-${id}-`);
  return (
    routed.some((subnet) => "router:external" in subnet) || (routed.length > 0 && recordsIn(ports).some(hasSuffix))
  );
}

/** A network as far as its DHCP ports go. */
export interface ServedNetwork {
  id: string;
  isUp: boolean;
  /** Of a routed network, only those on this host's segments. */
  subnets: Subnet[];
  /** The VLAN of each segment, from the releases of Neutron whose agent has a port on each. */
  vlans: ReadonlyMap<string, number | null> | undefined;
  ports: ReadonlyMap<string, KnownPort>;
}

/** It checks the owner too: on a shared network, any project can give its own port any `device_id`. */
const dhcpPorts = ({ ports }: ServedNetwork): KnownPort[] => [
  ...ports.values().filter(({ port }) => port.device_owner === DeviceOwner.DHCP),
];

/** There are several only where Neutron's agent has served several segments. */
export function ownPorts(host: string, network: ServedNetwork): KnownPort[] {
  const deviceId = dhcpDeviceId(host, network.id);
  return dhcpPorts(network).filter(({ port }) => port.device_id.startsWith(deviceId));
}

const holds = ({ fixed_ips }: Port, { id }: Subnet): boolean => fixed_ips.some(({ subnet_id }) => subnet_id === id);

export interface WantedPort {
  /** The ids of the subnets on which it needs an address, sorted. */
  subnetIds: string[];
  deviceId: string;
  own?: Port;
  /** One that another node gave up. */
  reserved?: Port;
}

/** The port on one segment: that on which this node has one already, or else the first. */
export function wantedPort(host: string, network: ServedNetwork): WantedPort {
  const served = network.subnets.filter(({ enable_dhcp }) => network.isUp && enable_dhcp);
  const ports = ownPorts(host, network).map(({ port }) => port);
  const segment = (served.find((subnet) => ports.some((port) => holds(port, subnet))) ?? served[0])?.segment_id;
  const subnets = served.filter(({ segment_id }) => segment_id === segment);
  const isOnSegment = (port: Port): boolean => subnets.some((subnet) => holds(port, subnet));
  const own = ports.find(isOnSegment) ?? ports[0];
  const vlan = segment && network.vlans?.get(segment);
  return {
    subnetIds: subnets.map(({ id }) => id).sort(),
    deviceId: own?.device_id ?? `${dhcpDeviceId(host, network.id)}${vlan ? `-${vlan}` : ""}`,
    own,
    reserved: dhcpPorts(network).find(({ port }) => port.device_id === RESERVED && (!segment || isOnSegment(port)))
      ?.port,
  };
}
