import { Args, Flags } from "@oclif/core";
import { ChangeCommand, flagLocator, renumberFlag } from "nucleon/internal";
import { putSubnet } from "../put-subnet.ts";
import { SUBNET_FLAG_OF, subnetFields, subnetFlags } from "./subnet-flags.ts";

export class SubnetAdd extends ChangeCommand {
  static override summary = "Add a subnet to a network, or change one.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> web-more --network web --cidr 10.0.3.0/24 --dns 192.0.2.53",
    "<%= config.bin %> <%= command.id %> web-v6 --network web --cidr 2001:db8:1::/64 --ipv6-mode slaac",
  ];
  static override args = {
    name: Args.string({ description: "The subnet's name.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    network: Flags.string({ summary: "Its network.", helpValue: "NAME" }),
    cidr: Flags.string({ summary: "Its addresses.", helpValue: "CIDR" }),
    segment: Flags.string({ summary: "On a routed network, its segment.", helpValue: "NAME" }),
    ...subnetFlags,
    ...renumberFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(SubnetAdd);
    await this.change({
      edit: (edit) => {
        const existing = edit.stored.named("subnets", args.name);
        const fields = {
          ...subnetFields(flags),
          name: existing?.name ?? args.name,
          network_id: flags.network,
          segment_id: flags.segment,
          cidr: flags.cidr,
        };
        putSubnet(edit, existing, fields, flagLocator(`subnet ${args.name}`, SUBNET_FLAG_OF));
      },
    });
  }
}
