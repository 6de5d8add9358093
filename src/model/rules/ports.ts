import type { Port } from "../resources.ts";
import { roleFaults } from "./addresses.ts";
import { dhcpOptionFaults } from "./dhcp-options.ts";
import { conflictFault, type Fault } from "./fault.ts";
import { sizeFaults } from "./limits.ts";

type Fields = Pick<Port, "allowed_address_pairs" | "fixed_ips" | "port_security_enabled" | "extra_dhcp_opts"> & {
  dns_name?: string | null;
};

/** For a list that only port security can enforce. */
export const unenforcedFaults = (
  port: Pick<Port, "port_security_enabled">,
  field: string,
  list: readonly unknown[] | undefined,
  code: string,
): Fault[] =>
  port.port_security_enabled || !list?.length
    ? []
    : [
        conflictFault(
          [field],
          "cannot be enforced while port_security_enabled is false",
          "Turn port security on, or remove them.",
          code,
        ),
      ];

/** What is wrong with a port, whatever network it is on. */
export const portFaults = (port: Fields): Fault[] =>
  // Most ports have neither pairs nor options, and a file may have thousands.
  port.allowed_address_pairs.length + port.extra_dhcp_opts.length === 0
    ? sizeFaults(port)
    : [
        ...sizeFaults(port),
        ...unenforcedFaults(
          port,
          "allowed_address_pairs",
          port.allowed_address_pairs,
          "AddressPairAndPortSecurityRequired",
        ),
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
