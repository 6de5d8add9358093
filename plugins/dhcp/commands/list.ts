import { NodeCommand, nameOf, ProcessTable, readLeases, table } from "nucleon/internal";
import { leaseFileOf } from "../dnsmasq.ts";
import { dhcpServers } from "../servers.ts";

export class List extends NodeCommand {
  static override summary = "List the networks that this node serves DHCP for.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(List);
    await this.stored((node) => {
      const processes = new ProcessTable();
      const networks = dhcpServers(node).map((server) => ({
        id: server.network.id,
        name: nameOf(server.network),
        namespace: server.netns,
        addresses: node.cidrsOf(server.port),
        pid: processes.find("dnsmasq", server.folder)[0]?.pid ?? null,
        leases: readLeases(leaseFileOf(server)).length,
      }));
      this.show({ networks }, () =>
        table(
          ["network", "addresses", "dnsmasq", "leases", "namespace"],
          networks.map((one) => [
            one.name,
            one.addresses,
            one.pid ? `pid ${one.pid}` : "not running",
            one.leases,
            one.namespace,
          ]),
        ),
      );
    });
  }
}
