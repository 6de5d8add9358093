// What is left of a router once its ports and subnets have been screened.
import { type Attachments, contains, type Port, type Subnet } from "nucleon/internal";
import type { KnownFloatingIp, KnownRouter, RouterPort, RouterSubnet } from "../wire/routers.ts";
import type { Faults } from "./faults.ts";

interface Screened {
  ports: ReadonlyMap<string, Port>;
  subnets: ReadonlyMap<string, Subnet>;
}

/** Those that have lost their addresses or their gateway. */
export interface BrokenSubnets {
  inner: RouterSubnet[];
  outer: RouterSubnet[];
}

export const portsOf = ({ gateway, interfaces, snatPorts, fipGateway }: KnownRouter): RouterPort[] =>
  [gateway, ...interfaces, ...snatPorts, fipGateway].filter((port) => port !== undefined);

const outerSubnets = ({ gateway }: KnownRouter): RouterSubnet[] =>
  gateway ? [...gateway.subnets, ...gateway.otherSubnets] : [];

export function attachmentsOf(known: KnownRouter, { ports, subnets }: Screened): Attachments {
  // The floating IP gateway is the node's port, in a namespace of its own.
  const addresses = portsOf({ ...known, fipGateway: undefined }).flatMap(
    ({ port }) => ports.get(port.id)?.fixed_ips ?? [],
  );
  const ids = [...addresses.map(({ subnet_id }) => subnet_id), ...outerSubnets(known).map(({ id }) => id)];
  return {
    cidrs: ids.flatMap((id) => subnets.get(id)?.cidr ?? []),
    addresses: addresses.map(({ ip_address }) => ip_address),
    external: outerSubnets(known).flatMap(({ id }) => subnets.get(id) ?? []),
  };
}

export function brokenSubnetsOf(known: KnownRouter, { subnets }: Screened, faults: Faults): BrokenSubnets {
  const isBroken = ({ id, gateway_ip }: RouterSubnet): boolean =>
    faults.has("subnets", id) && (!subnets.has(id) || (gateway_ip !== null && !subnets.get(id)?.gateway_ip));
  return {
    inner: known.interfaces.flatMap((one) => one.subnets).filter(isBroken),
    outer: outerSubnets(known).filter(isBroken),
  };
}

/** Why a floating IP can pass nothing, if it cannot. */
export function faultOfFloatingIp(
  { fip, withSnat }: KnownFloatingIp,
  { fipGatewayFault }: KnownRouter,
  { inner, outer }: BrokenSubnets,
): string | undefined {
  const subnet =
    inner.find(({ cidr }) => fip.fixed_ip_address && contains(cidr, fip.fixed_ip_address)) ??
    outer.find(({ cidr }) => contains(cidr, fip.floating_ip_address));
  if (subnet) return `subnet ${subnet.id} cannot be routed`;
  return withSnat ? undefined : fipGatewayFault;
}
