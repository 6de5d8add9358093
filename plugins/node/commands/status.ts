import {
  changeFlags,
  changesAsJson,
  describeChanges,
  describeHold,
  describeWait,
  isGuestPort,
  isUp,
  type Node,
  NodeCommand,
  nameOf,
  type Outcome,
  ownershipOf,
  plural,
  printWarning,
  table,
} from "nucleon/internal";
import { dhcpServers } from "../../dhcp/index.ts";

const DRIFT_STATUS = 3;

function summaryOf(node: Node, { desired }: Outcome) {
  const ours = new Set(desired.all("bridge").map(({ name }) => name));
  const served = new Set(dhcpServers(node).map(({ network }) => network));
  return {
    host: node.name,
    bridges: [...ours],
    other_bridges: [...node.facts.switch.bridges.values()]
      .filter((row) => !ours.has(row.name) && !ownershipOf(row))
      .map(({ name }) => name)
      .sort(),
    networks: node.localNetworks.map((network) => ({
      id: network.id,
      name: nameOf(network),
      type: network["provider:network_type"],
      local_vlan: node.allocator.result["local-vlan"]?.[network.id] ?? null,
      dhcp: served.has(network),
    })),
    ports: node.cloud.ports
      .filter((port) => isGuestPort(port) && node.isLocal(port))
      .map((port) => {
        const device = node.interfacesFor(port)[0]?.name ?? null;
        const works = device !== null && isUp(port, node.get("networks", port.network_id));
        return {
          id: port.id,
          name: nameOf(port),
          addresses: node.cidrsOf(port),
          device,
          status: works ? "ACTIVE" : "DOWN",
        };
      }),
    routers: node.cloud.routers
      .filter((router) => node.hostsOfRouter(router).has(node.name))
      .map((router) => ({
        id: router.id,
        name: nameOf(router),
        distributed: router.distributed,
        floating_ips: node
          .where("floatingips", "router_id", router.id)
          .map(({ floating_ip_address }) => floating_ip_address),
      })),
    rule_sets: [
      ...new Set(
        desired
          .all("chain")
          .filter(({ netns }) => !desired.namespaces.has(netns ?? ""))
          .map(({ owner }) => owner),
      ),
    ],
  };
}

function describe({
  host,
  bridges,
  other_bridges,
  networks,
  ports,
  routers,
  rule_sets,
}: ReturnType<typeof summaryOf>): string[] {
  const listed = (title: string, names: readonly string[]): string[] =>
    names.length > 0 ? [`${title}: ${names.join(", ")}`] : [];
  return [
    [
      `Host: ${host}`,
      ...listed("Bridges", bridges),
      ...listed("Other bridges", other_bridges),
      ...listed("Rule sets", rule_sets),
    ].join("\n"),
    networks.length > 0 &&
      table(
        ["network", "type", "local vlan", "dhcp"],
        networks.map((one) => [one.name, one.type, one.local_vlan, one.dhcp ? "here" : ""]),
      ),
    ports.length > 0 &&
      table(
        ["port", "addresses", "device", "status"],
        ports.map((one) => [one.name, one.addresses, one.device ?? "not plugged", one.status]),
      ),
    routers.length > 0 &&
      table(
        ["router", "kind", "floating ips"],
        routers.map((one) => [one.name, one.distributed ? "distributed" : "central", one.floating_ips]),
      ),
  ].filter((part) => part !== false);
}

export class Status extends NodeCommand {
  static override summary = "Show what runs here, and any drift from the stored state.";
  static override description =
    "It compares every object with the host and changes nothing. The exit status is 3 when there is drift.";
  static override examples = ["<%= config.bin %> <%= command.id %>", "<%= config.bin %> <%= command.id %> --diff"];
  static override flags = { diff: changeFlags.diff };

  async run(): Promise<void> {
    const { flags } = await this.input(Status);
    const outcome = await this.engine.change({
      config: this.configInput(),
      check: true,
      tolerant: true,
      scope: { everything: true },
    });
    const { hostChanges: drift, warnings, confirmBy } = outcome;
    const summary = summaryOf(outcome.node, outcome);
    const verdict =
      drift.length === 0
        ? "No drift: the host matches the stored state."
        : `Drift: \`nucleon apply\` would make ${plural(drift.length, "change")}.\n${describeChanges(drift, flags.diff)}`;
    if (!flags.json) for (const warning of warnings) printWarning(warning);
    const held = this.engine.heldFiles.unedited(outcome.node.model);
    const holds = held.map(describeHold);
    const data = {
      ...summary,
      drift: changesAsJson(drift, flags.diff),
      warnings: [...warnings, ...holds],
      confirm_by: confirmBy,
      held_files: held.length > 0 ? held.flatMap(({ paths }) => paths) : undefined,
    };
    this.show(data, () =>
      [...describe(summary), verdict, ...holds, ...(confirmBy ? [describeWait(confirmBy)] : [])].join("\n\n"),
    );
    if (drift.length > 0) process.exitCode = DRIFT_STATUS;
  }
}
