import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  flagLocator,
  type Host,
  inNameOrder,
  invalidInput,
  listOf,
  type ModelEdit,
  matchHost,
  opt,
  type ResourceView,
  removeCommand,
  renumberFlag,
  repeatable,
  resourceCommands,
} from "nucleon/internal";

const FLAG_OF = {
  local_ip: "--local-ip",
  roles: "--role",
  physnets: "--physnet",
  dvr_mac: "--dvr-mac",
  dhcp_offset: "--dhcp-offset",
  fg_offset: "--fg-offset",
};

const rolesOf = (name: string) => ({ collection: "hosts", name, field: "roles" }) as const;

/** A node must be among its cloud's hosts. This entry stands in until its own `host add`, and keeps its services up. */
function addSelf(edit: ModelEdit): void {
  const { subnets, routers } = edit.previous.cloud;
  const name = edit.host;
  const roles = [subnets.some(({ enable_dhcp }) => enable_dhcp) && "dhcp", routers.length > 0 && "l3"].filter(Boolean);
  edit.put(
    "hosts",
    undefined,
    { name, local_ip: edit.config.get(opt.localIp), roles },
    flagLocator(`host ${name}`, {}),
  );
  edit.setDefaulted(rolesOf(name), true);
  if (roles.length > 0)
    edit.problems.warn(
      `this node keeps its roles (${roles.join(", ")}) until \`host add ${name}\`; give that to every node, this one too`,
    );
}

function requireRolesElsewhere(self: Host, hosts: readonly Host[]): void {
  const only = self.roles.filter((role) => hosts.every((host) => host === self || !host.roles.includes(role)));
  if (only.length > 0)
    throw invalidInput(
      `host ${self.name}`,
      `is the only one with ${only.join(" and ")} here, which the other nodes cannot know`,
      `Give --role ${self.roles.join(",")} on every node, or --role "" for none.`,
    );
}

/** So that the list does not depend on which node was told, or in what order. A file's hosts keep theirs. */
function sortHosts({ drafts }: ModelEdit): void {
  const added = drafts.hosts.filter(({ source }) => source === "command");
  drafts.hosts = [
    ...drafts.hosts.filter(({ source }) => source !== "command"),
    ...inNameOrder(added.map((entry) => ({ name: entry.draft.name, entry }))).map(({ entry }) => entry),
  ];
}

class Add extends ChangeCommand {
  static override summary = "Add a node of the cloud, or change one.";
  static override description =
    "Without any hosts, this node does everything. The first host to be added brings this node in too, with the roles that it was using, until its own `host add`. Give every node the same commands, one for each host.";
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
    physnet: repeatable("A physical network that it reaches, for networks with segments.", "NAME"),
    "dvr-mac": Flags.string({ summary: "Its DVR MAC; by default derived from its name.", helpValue: "MAC" }),
    "dhcp-offset": Flags.string({
      summary: "Its DHCP server's place from the start of each pool; by default the lowest left, in order of name.",
      helpValue: "NUMBER",
    }),
    "fg-offset": Flags.string({
      summary: "Its fg port's place from the end of an external network's pool; by default likewise.",
      helpValue: "NUMBER",
    }),
    ...renumberFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Add);
    await this.change({
      edit: (edit) => {
        const { hosts } = edit.previous.cloud;
        const existing = matchHost(hosts, args.name);
        // The other nodes know only this command, so nothing stays of an entry that this node made for itself.
        const standIn = existing && edit.isDefaulted(rolesOf(existing.name)) ? existing : undefined;
        const fields = {
          name: existing && !standIn ? existing.name : args.name,
          local_ip: flags["local-ip"],
          roles: listOf(flags.role),
          physnets: listOf(flags.physnet),
          dvr_mac: flags["dvr-mac"],
          dhcp_offset: flags["dhcp-offset"],
          fg_offset: flags["fg-offset"],
        };
        if (hosts.length === 0 && !matchHost([fields], edit.host)) addSelf(edit);
        if (standIn && !flags.role) requireRolesElsewhere(standIn, hosts);
        if (standIn) edit.setDefaulted(rolesOf(standIn.name), false);
        const kept = standIn ? { ...standIn, local_ip: undefined, roles: [] } : existing;
        edit.put("hosts", kept, fields, flagLocator(`host ${args.name}`, FLAG_OF));
        sortHosts(edit);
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

export const hostCommands = {
  "host:add": Add,
  ...resourceCommands("host", view),
  "host:remove": removeCommand(view, renumberFlag),
};
