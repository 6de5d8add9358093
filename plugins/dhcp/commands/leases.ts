import { Args } from "@oclif/core";
import { familyOf, NodeCommand, nameOf, readLeases, table } from "nucleon/internal";
import { leaseFileOf } from "../dnsmasq.ts";
import { dhcpServers } from "../servers.ts";

export class Leases extends NodeCommand {
  static override summary = "List the leases that this node has given.";
  static override examples = ["<%= config.bin %> <%= command.id %>", "<%= config.bin %> <%= command.id %> web --json"];
  static override args = { network: Args.string({ description: "Only those of this network.", ignoreStdin: true }) };

  async run(): Promise<void> {
    const { args } = await this.input(Leases);
    await this.stored((node) => {
      const only = args.network === undefined ? undefined : node.requireNamed("networks", args.network);
      const leases = dhcpServers(node)
        .filter(({ network }) => (only ?? network) === network)
        .flatMap((server) => {
          const { network } = server;
          const holders = new Map(
            node
              .portsOn(network.id)
              .flatMap((port) => port.fixed_ips.map(({ ip_address }) => [ip_address, port] as const)),
          );
          return readLeases(leaseFileOf(server)).map(({ ip, mac, hostname, expires }) => {
            const port = holders.get(ip);
            return {
              network_id: network.id,
              network: nameOf(network),
              port_id: port?.id ?? null,
              port: port ? nameOf(port) : null,
              ip_address: ip,
              mac_address: familyOf(ip) === 4 ? mac : (port?.mac_address ?? null),
              hostname: hostname ?? null,
              expires_at: expires === 0 ? null : new Date(expires * 1000).toISOString().replace(".000", ""),
            };
          });
        });
      this.show({ leases }, () =>
        table(
          ["network", "port", "address", "mac", "host name", "expires"],
          leases.map((one) => [
            one.network,
            one.port,
            one.ip_address,
            one.mac_address,
            one.hostname,
            one.expires_at ?? "never",
          ]),
        ),
      );
    });
  }
}
