import type { Port } from "../resources.ts";
import { roleFaults } from "./addresses.ts";
import { dhcpOptionFaults } from "./dhcp-options.ts";
import type { Fault } from "./fault.ts";
import { sizeFaults } from "./limits.ts";

type Fields = Pick<Port, "allowed_address_pairs" | "fixed_ips" | "security_groups" | "extra_dhcp_opts"> & {
  dns_name?: string | null;
};

/** What is wrong with a port, whatever network it is on. */
export const portFaults = (port: Fields): Fault[] => [
  ...sizeFaults(port),
  ...dhcpOptionFaults(port.extra_dhcp_opts, port.dns_name),
  ...port.allowed_address_pairs.flatMap(({ ip_address }, index) =>
    roleFaults(
      ["allowed_address_pairs", index],
      "source address",
      ip_address,
      "A pair names what the guest may send from.",
    ),
  ),
];
