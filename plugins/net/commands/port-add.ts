import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  DeviceOwner,
  type FixedIp,
  flagLocator,
  isAutoAddressed,
  listOf,
  listSome,
  type ModelEdit,
  type Network,
  type Port,
  pairOf,
  parseIp,
  repeatable,
} from "nucleon/internal";

const FLAG_OF = {
  network_id: "--network",
  fixed_ips: "--ip",
  mac_address: "--mac",
  id: "--id",
  "binding:host_id": "--bind-host",
  "binding:profile": "--migrating-to",
  security_groups: "--security-group",
  allowed_address_pairs: "--allowed-address",
  extra_dhcp_opts: "--dhcp-option",
  dns_name: "--dns-name",
  qos_policy_id: "--qos-policy",
};

/**
 * Reads `--ip` as an address or a subnet's name. What looks like an address counts as one, even when it is malformed.
 */
const fixedIpOf = (text: string): Partial<FixedIp> =>
  parseIp(text) || /^[\d./]+$|:/.test(text) ? { ip_address: text } : { subnet_id: text };

/** Whether the node would have to take an address from a pool. */
const leavesAddress = ({ stored }: ModelEdit, ips: readonly Partial<FixedIp>[] | undefined): boolean =>
  ips?.some(({ subnet_id }) => {
    const subnet = subnet_id && stored.named("subnets", subnet_id);
    return subnet && !isAutoAddressed(subnet);
  }) ?? true;

/** The port is ACTIVE here once its guest is plugged in, whether or not the other nodes have heard of it. */
function warnOfOtherNodes({ stored, host, problems }: ModelEdit, name: string, network: Network, isOwn: boolean): void {
  if (stored.cloud.hosts.length < 2) return;
  const servers = stored
    .portsOn(network.id)
    .flatMap((port) => (port.device_owner === DeviceOwner.DHCP ? port["binding:host_id"] : []));
  const flag = isOwn ? `, with --bind-host ${host}` : "";
  if (servers.length > 0 && !servers.includes(host))
    problems.warn(`port ${name} gets a lease only if this command is also given to ${listSome(servers)}${flag}`);
  else if (isOwn) problems.warn(`port ${name} is bound to this node; give the other nodes this command too${flag}`);
}

function addressPairOf(text: string): object {
  const [ip_address, mac_address] = text.split("=");
  return { ip_address, mac_address };
}

function dhcpOptionOf(text: string): object {
  const [name, opt_value] = pairOf("--dhcp-option", text, "=", "NAME=VALUE");
  return { opt_name: name.replace(/^v6:/, ""), opt_value, ip_version: name.startsWith("v6:") ? 6 : 4 };
}

export class PortAdd extends ChangeCommand {
  static override summary = "Add a guest's port, or change one.";
  static override description =
    "The guest's interface is the one on br-int whose external_ids:iface-id is the port's name or id. In a cloud of several hosts, give every node the same command, with --ip and --bind-host.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> web1 --network web --ip 10.0.1.10 --mac fa:16:3e:00:01:10",
    "<%= config.bin %> <%= command.id %> web1 --dhcp-option bootfile-name=pxelinux.0 --dns-name web1",
  ];
  static override args = { name: Args.string({ description: "The port's name.", required: true, ignoreStdin: true }) };
  static override flags = {
    network: Flags.string({ summary: "Its network.", helpValue: "NAME" }),
    ip: repeatable("An address, or a subnet to take one from; by default the next free one.", "IP|SUBNET"),
    mac: Flags.string({ summary: "By default derived from the name.", helpValue: "MAC" }),
    id: Flags.string({ summary: "Its id; by default derived from the name.", helpValue: "UUID" }),
    "bind-host": Flags.string({ summary: "The host that has the guest; by default this one.", helpValue: "NAME" }),
    "migrating-to": Flags.string({
      summary:
        'A second host, which wires the guest ahead of a live migration. --bind-host finishes that, and "" aborts it.',
      helpValue: "NAME",
    }),
    enable: Flags.boolean({ summary: "Set admin_state_up; --no-enable shuts the port.", allowNo: true }),
    "port-security": Flags.boolean({ summary: "Enforce anti-spoofing and security groups.", allowNo: true }),
    "security-group": repeatable("One of its security groups.", "NAME"),
    "allowed-address": repeatable("Another address that the guest may use.", "CIDR[=MAC]"),
    "dhcp-option": repeatable("A DHCP option for the guest; v6:NAME for DHCPv6.", "NAME=VALUE"),
    "dns-name": Flags.string({ summary: "The guest's host name.", helpValue: "NAME" }),
    "qos-policy": Flags.string({ summary: "Its QoS policy.", helpValue: "NAME" }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(PortAdd);
    await this.change({
      edit: (edit) => {
        const existing = edit.stored.named("ports", args.name);
        const moves =
          existing && flags.network && edit.stored.named("networks", flags.network)?.id !== existing.network_id;
        const name = existing?.name ?? args.name;
        const ips = listOf(flags.ip)?.map(fixedIpOf);
        if (ips || moves || !existing)
          edit.setDefaulted({ collection: "ports", name, field: "fixed_ips" }, leavesAddress(edit, ips));
        const network = edit.stored.named("networks", flags.network ?? "");
        // Beside a cloud file, a port with an address and no host is this node's own guest, as one with a static address is.
        const isOwn = !flags["bind-host"] && network?.source === "file" && !leavesAddress(edit, ips);
        if (flags["bind-host"] || !existing)
          edit.setDefaulted({ collection: "ports", name, field: "binding:host_id" }, !flags["bind-host"] && !isOwn);
        if (network && !existing) warnOfOtherNodes(edit, name, network, isOwn);
        edit.put(
          "ports",
          moves ? ({ ...existing, fixed_ips: undefined } as unknown as Port) : existing,
          {
            name,
            id: flags.id,
            network_id: flags.network,
            fixed_ips: ips,
            mac_address: flags.mac,
            "binding:host_id": flags["bind-host"] ?? (existing ? undefined : edit.host),
            "binding:profile":
              flags["migrating-to"] === undefined ? undefined : { migrating_to: flags["migrating-to"] },
            admin_state_up: flags.enable,
            port_security_enabled: flags["port-security"],
            security_groups: listOf(flags["security-group"]),
            allowed_address_pairs: listOf(flags["allowed-address"])?.map(addressPairOf),
            // Not split at commas, which may be part of an option's value.
            extra_dhcp_opts: flags["dhcp-option"]?.filter(Boolean).map(dhcpOptionOf),
            dns_name: flags["dns-name"],
            qos_policy_id: flags["qos-policy"],
          },
          flagLocator(`port ${args.name}`, FLAG_OF),
        );
      },
    });
  }
}
