import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  flagLocator,
  invalidInput,
  listOf,
  type ModelEdit,
  type Router,
  repeatable,
  routeOf,
} from "nucleon/internal";

const FLAG_OF = {
  interfaces: "--interface",
  external_gateway_info: "--gateway",
  external_fixed_ips: "--gateway-ip",
  qos_policy_id: "--qos-policy",
  routes: "--route",
  distributed: "--distributed",
  ha: "--ha",
  enable_ndp_proxy: "--ndp-proxy",
  host: "--bind-host",
  id: "--id",
};

interface RouterFlags {
  interface?: string[];
  gateway?: string;
  "gateway-ip"?: string[];
  snat?: boolean;
  "qos-policy"?: string;
}

/** Each node gets its own command, and nothing else makes them agree on which host keeps the router. */
function requireOneHost(router: Router | undefined): void {
  const hosts = (router?.source === "command" && router.ha_hosts) || [];
  if (hosts.length > 1)
    throw invalidInput(
      "--no-ha",
      `the router is on ${hosts.join(" and ")}, and only one may keep it`,
      "Name that host with --bind-host, the same on every node.",
    );
}

function gatewayOf(edit: ModelEdit, router: Router | undefined, flags: RouterFlags): object | null | undefined {
  const addresses = listOf(flags["gateway-ip"])?.map((ip_address) => ({ ip_address }));
  const stored = router?.external_gateway_info;
  const network = flags.gateway ?? stored?.network_id;
  if (!network || network === "none") {
    const hasPolicy = (flags["qos-policy"] ?? "none") !== "none";
    if (addresses === undefined && flags.snat === undefined && !hasPolicy) return null;
    throw invalidInput(
      addresses ? "--gateway-ip" : hasPolicy ? "--qos-policy" : "--snat",
      "the router has no gateway",
      "Give --gateway NETWORK too.",
    );
  }
  const stays = stored && edit.stored.named("networks", network)?.id === stored.network_id;
  return {
    network_id: network,
    enable_snat: flags.snat ?? stored?.enable_snat,
    external_fixed_ips: addresses ?? (stays ? stored.external_fixed_ips : undefined),
  };
}

/** Records the addresses and subnets that the flags leave for this node to decide. */
function noteDefaults(edit: ModelEdit, name: string, existing: Router | undefined, flags: RouterFlags): void {
  const { stored } = edit;
  const router = { collection: "routers", name } as const;
  const network = flags.gateway && (stored.named("networks", flags.gateway)?.id ?? flags.gateway);
  if (flags["gateway-ip"] || (network && network !== existing?.external_gateway_info?.network_id))
    edit.setDefaulted({ ...router, field: "external_fixed_ips" }, !listOf(flags["gateway-ip"])?.length);

  const networks = listOf(flags.interface)?.flatMap((reference) =>
    stored.named("subnets", reference) ? [] : (stored.named("networks", reference)?.id ?? []),
  );
  if (networks) edit.setDefaulted({ ...router, field: "interfaces", networks }, networks.length > 0);
}

export class RouterAdd extends ChangeCommand {
  static override summary = "Add a router, or change one.";
  static override description =
    "In a cloud of several hosts, give every node the same command, with --gateway-ip. With several l3 hosts, it needs --bind-host or --ha.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> edge --interface web --interface db --gateway public --gateway-ip 203.0.113.10",
    "<%= config.bin %> <%= command.id %> edge --no-snat",
    "<%= config.bin %> <%= command.id %> edge --ha",
  ];
  static override args = {
    name: Args.string({ description: "The router's name.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    interface: repeatable("A subnet to route for, or a network for all of its subnets.", "NAME"),
    gateway: Flags.string({ summary: "The external network, or `none`.", helpValue: "NETWORK" }),
    "gateway-ip": repeatable("The router's address there; by default the next free one.", "IP"),
    snat: Flags.boolean({ summary: "Translate guests' addresses at the gateway (the default).", allowNo: true }),
    "qos-policy": Flags.string({
      summary: "The QoS policy that limits the gateway's address, or `none`.",
      helpValue: "NAME",
    }),
    route: repeatable("An extra route.", "CIDR=NEXTHOP"),
    distributed: Flags.boolean({ summary: "Route on every node that has a guest behind it.", allowNo: true }),
    ha: Flags.boolean({ summary: "Put it, or its SNAT, on several l3 hosts, with one active.", allowNo: true }),
    "ndp-proxy": Flags.boolean({
      summary: "Answer for its NDP proxies, and let IPv6 from outside reach no other address.",
      allowNo: true,
    }),
    "bind-host": Flags.string({
      summary: "The host that carries it, or its SNAT; by default the only l3 host. With HA, the one that it prefers.",
      helpValue: "NAME",
    }),
    enable: Flags.boolean({ summary: "Set admin_state_up; --no-enable stops the router.", allowNo: true }),
    id: Flags.string({ summary: "Its id; by default derived from the name.", helpValue: "UUID" }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(RouterAdd);
    await this.change({
      scope: { owners: [`router ${args.name}`] },
      edit: (edit) => {
        const existing = edit.stored.named("routers", args.name);
        if (flags.ha === false && !flags["bind-host"]) requireOneHost(existing);
        const fields = {
          name: existing?.name ?? args.name,
          id: flags.id,
          interfaces: listOf(flags.interface),
          external_gateway_info: gatewayOf(edit, existing, flags),
          qos_policy_id: flags["qos-policy"] === "none" ? null : flags["qos-policy"],
          routes: listOf(flags.route)?.map((text) => routeOf("--route", text)),
          distributed: flags.distributed,
          ha: flags.ha,
          enable_ndp_proxy: flags["ndp-proxy"],
          host: flags["bind-host"],
          admin_state_up: flags.enable,
        };
        noteDefaults(edit, fields.name, existing, flags);
        edit.put("routers", existing, fields, flagLocator(`router ${args.name}`, FLAG_OF));
      },
    });
  }
}
