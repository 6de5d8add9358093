import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  flagLocator,
  listOf,
  matchHost,
  opt,
  type ResourceView,
  repeatable,
  resourceCommands,
} from "nucleon/internal";

const FLAG_OF = { local_ip: "--local-ip", roles: "--role", dvr_mac: "--dvr-mac" };

class Add extends ChangeCommand {
  static override summary = "Add a node of the cloud, or change one.";
  static override description =
    "Without any hosts, this node does everything. The first host to be added brings this node in too, with the roles that it was using.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> n2 --local-ip 198.51.100.12",
    "<%= config.bin %> <%= command.id %> n1 --local-ip 198.51.100.11 --role dhcp,l3",
  ];
  static override args = {
    name: Args.string({ description: "The node's host name.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    "local-ip": Flags.string({ summary: "Its tunnel endpoint.", helpValue: "IP" }),
    role: repeatable("What it does for the cloud: dhcp, l3.", "ROLE"),
    "dvr-mac": Flags.string({ summary: "Its DVR MAC; by default derived from its name.", helpValue: "MAC" }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Add);
    await this.change({
      edit: (edit) => {
        const { hosts, subnets, routers } = edit.previous.cloud;
        const existing = matchHost(hosts, args.name);
        const fields = {
          name: existing?.name ?? args.name,
          local_ip: flags["local-ip"],
          roles: listOf(flags.role),
          dvr_mac: flags["dvr-mac"],
        };
        if (hosts.length === 0 && !matchHost([fields], edit.host)) {
          const roles = [subnets.some(({ enable_dhcp }) => enable_dhcp) && "dhcp", routers.length > 0 && "l3"].filter(
            Boolean,
          );
          edit.put(
            "hosts",
            undefined,
            { name: edit.host, local_ip: edit.config.get(opt.localIp), roles },
            flagLocator(`host ${edit.host}`, {}),
          );
        }
        edit.put("hosts", existing, fields, flagLocator(`host ${args.name}`, FLAG_OF));
      },
    });
  }
}

const view: ResourceView<"hosts"> = {
  collection: "hosts",
  noun: "host",
  example: "n2",
  columns: {
    name: ({ name }) => name,
    "local ip": ({ local_ip }) => local_ip,
    roles: ({ roles }) => roles,
    source: ({ source }) => source,
  },
};

export const hostCommands = { "host:add": Add, ...resourceCommands("host", view) };
