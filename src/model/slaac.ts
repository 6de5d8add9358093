import { eui64 } from "../addresses/mac.ts";
import { isAutoAddressed, isGuestPort, type Port, type Subnet } from "./resources.ts";

/**
 * A stored port, without the SLAAC addresses that resolving it adds again. So they follow its MAC, and do not hold their
 * subnet in use.
 */
export function withoutImpliedAddresses(port: Port, subnets: readonly Subnet[]): Port {
  if (!isGuestPort(port) || !port.fixed_ips) return port;
  let kept = port.fixed_ips;
  for (const subnet of subnets.toReversed()) {
    const isImplied = subnet.network_id === port.network_id && isAutoAddressed(subnet);
    if (isImplied && kept.at(-1)?.ip_address === eui64(subnet.cidr, port.mac_address)) kept = kept.slice(0, -1);
  }
  return kept === port.fixed_ips ? port : { ...port, fixed_ips: kept };
}
