import { Args } from "@oclif/core";
import {
  invalidInput,
  isGuestPort,
  isRouterInterface,
  labelOf,
  type Node,
  NodeCommand,
  nameOf,
  type Port,
  ProcessTable,
  type Subnet,
  table,
  toYaml,
  withoutWorkers,
} from "nucleon/internal";
import { advertisedSubnets, folderOf, modeOf } from "../radvd.ts";
import { advertisingRouters } from "../render.ts";

interface Advertiser {
  id: string;
  name: string;
  /** Whether it should run on this node. */
  here: boolean;
  pid: number | null;
}

const addressesOn = ({ id }: Subnet, { fixed_ips }: Port): string[] =>
  fixed_ips.filter(({ subnet_id }) => subnet_id === id).map(({ ip_address }) => ip_address);

const portsIn = (node: Node, subnet: Subnet): Port[] =>
  node.portsOn(subnet.network_id).filter((port) => addressesOn(subnet, port).length > 0);

function advertiserFinder(node: Node): (subnet: Subnet) => Advertiser[] {
  const processes = new ProcessTable();
  const local = new Set(advertisingRouters(node));
  return (subnet) =>
    portsIn(node, subnet)
      .flatMap((port) => {
        const router = isRouterInterface(port) ? node.lookup("routers", port.device_id) : undefined;
        return router && advertisedSubnets(node, router, port).includes(subnet) ? [router] : [];
      })
      .map((router) => ({
        id: router.id,
        name: nameOf(router),
        here: local.has(router),
        pid: withoutWorkers(processes.find("radvd", folderOf(node, router)))[0]?.pid ?? null,
      }));
}

const describe = ({ name, here, pid }: Advertiser): string =>
  `${name} (${pid ? `pid ${pid}` : here ? "not running" : "not on this node"})`;

export class List extends NodeCommand {
  static override summary = "List the IPv6 subnets, how their guests get addresses, and who advertises them.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(List);
    await this.stored((node) => {
      const advertisersOf = advertiserFinder(node);
      const subnets = node.cloud.subnets
        .filter(({ ip_version }) => ip_version === 6)
        .map((subnet) => ({ ...subnet, advertised_by: advertisersOf(subnet) }));
      this.show({ subnets }, () =>
        table(
          ["subnet", "cidr", "mode", "advertised by"],
          subnets.map((one) => [nameOf(one), one.cidr, modeOf(one), one.advertised_by.map(describe)]),
        ),
      );
    });
  }
}

export class Show extends NodeCommand {
  static override summary = "Show an IPv6 subnet, who advertises it, and each guest's address on it.";
  static override examples = ["<%= config.bin %> <%= command.id %> web-v6"];
  static override args = {
    name: Args.string({ description: "The subnet's name or id.", required: true, ignoreStdin: true }),
  };

  async run(): Promise<void> {
    const { args } = await this.input(Show);
    await this.stored((node) => {
      const found = node.requireNamed("subnets", args.name);
      if (found.ip_version !== 6)
        throw invalidInput(labelOf("subnets", found), "is IPv4", "Use `nucleon subnet show`.");
      const guests = portsIn(node, found)
        .filter(isGuestPort)
        .map((port) => ({ id: port.id, name: nameOf(port), addresses: addressesOn(found, port) }));
      const subnet = { ...found, advertised_by: advertiserFinder(node)(found), guests };
      this.show({ subnet }, () => toYaml(subnet).trimEnd());
    });
  }
}
