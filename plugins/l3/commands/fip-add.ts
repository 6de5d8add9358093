import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  type CloudIndex,
  contains,
  flagLocator,
  invalidInput,
  labelOf,
  listSome,
  nameOf,
  parseIp,
  quote,
} from "nucleon/internal";

const FLAG_OF = {
  floating_network_id: "--network",
  port_id: "--port",
  fixed_ip_address: "--fixed-ip",
  qos_policy_id: "--qos-policy",
};

function externalNetworkWith(cloud: CloudIndex, address: string): string {
  const found = cloud.cloud.networks.filter(
    (network) => network["router:external"] && cloud.subnetsOf(network.id).some(({ cidr }) => contains(cidr, address)),
  );
  if (found[0] && found.length === 1) return found[0].id;
  throw found.length === 0
    ? invalidInput(
        `floating IP ${address}`,
        "is on no external network",
        "Add one with `nucleon net add NAME --external --cidr CIDR`.",
      )
    : invalidInput(
        `floating IP ${address}`,
        `could be on ${listSome(found.map(nameOf))}`,
        "Choose one with --network.",
      );
}

export class FipAdd extends ChangeCommand {
  static override summary = "Add a floating IP, or point one at another port.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> 203.0.113.20 --port web1",
    "<%= config.bin %> <%= command.id %> 203.0.113.20 --port none",
  ];
  static override args = {
    address: Args.string({ description: "An address on an external network.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    port: Flags.string({ summary: "The port that it stands for, or `none`.", helpValue: "NAME" }),
    "fixed-ip": Flags.string({ summary: "Which of the port's addresses, if it has several.", helpValue: "IP" }),
    "qos-policy": Flags.string({ summary: "The QoS policy that limits its bandwidth, or `none`.", helpValue: "NAME" }),
    network: Flags.string({
      summary: "The external network; by default the one with this address.",
      helpValue: "NAME",
    }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(FipAdd);
    const address = parseIp(args.address);
    if (!address)
      throw invalidInput("floating IP", `${quote(args.address)} is not an IP address`, "For example: 203.0.113.20");
    await this.change({
      scope: (node) => {
        const router = node.lookup("routers", node.named("floatingips", address)?.router_id);
        return { owners: router ? [labelOf("routers", router)] : [] };
      },
      edit: (edit) => {
        const existing = edit.stored.named("floatingips", address);
        const stays = flags.port === undefined || edit.stored.named("ports", flags.port)?.id === existing?.port_id;
        const fields = {
          floating_ip_address: address,
          floating_network_id:
            flags.network ?? existing?.floating_network_id ?? externalNetworkWith(edit.stored, address),
          port_id: flags.port === "none" ? null : flags.port,
          fixed_ip_address: flags["fixed-ip"] ?? (stays ? undefined : null),
          qos_policy_id: flags["qos-policy"] === "none" ? null : flags["qos-policy"],
        };
        edit.put("floatingips", existing, fields, flagLocator(`floating IP ${address}`, FLAG_OF));
      },
    });
  }
}
