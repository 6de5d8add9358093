import {
  asProvider,
  asSegment,
  changeFlags,
  changesAsJson,
  describeChanges,
  describeHold,
  describeOverride,
  describeSegment,
  describeWait,
  destinationOf,
  isGuestPort,
  isUp,
  listSome,
  type Node,
  NodeCommand,
  nameOf,
  type Outcome,
  overridesOf,
  ownershipOf,
  plural,
  printWarning,
  table,
} from "nucleon/internal";
import { bondAlerts, bondTable, surveyBonds } from "../../br/index.ts";
import { dhcpServers } from "../../dhcp/index.ts";
import { remarksOf, type Survey, sentenceOf, survey } from "../../ha/index.ts";
import { resumedPorts } from "../../migration/index.ts";
import { type Misplugged, mispluggedInterfaces } from "../../net/index.ts";

const DRIFT_STATUS = 3;

function summaryOf(
  node: Node,
  { desired }: Outcome,
  { ha_routers, ...liveness }: Survey,
  misplugged: Misplugged[],
  resumed: ReadonlySet<string>,
) {
  const haStates = new Map(ha_routers.map((one) => [one.id, one]));
  const ours = new Set(desired.all("bridge").map(({ name }) => name));
  const served = new Set(dhcpServers(node).map(({ network }) => network));
  return {
    host: node.name,
    ...liveness,
    bridges: [...ours],
    other_bridges: [...node.facts.switch.bridges.values()]
      .filter((row) => !ours.has(row.name) && !ownershipOf(row))
      .map(({ name }) => name)
      .sort(),
    networks: node.localNetworks.map((network) => ({
      id: network.id,
      name: nameOf(network),
      type: network["provider:network_type"],
      ...(network.segment_id && { segment: { id: network.segment_id, ...asSegment(network) } }),
      local_vlan: node.allocator.result["local-vlan"]?.[network.id] ?? null,
      dhcp: served.has(network),
    })),
    ports: node.cloud.ports
      .filter((port) => isGuestPort(port) && node.isLocal(port))
      .map((port) => {
        const device = node.interfacesFor(port)[0]?.name ?? null;
        const isBlocked = misplugged.some(({ port_id, blocked }) => blocked && port_id === port.id);
        const to = destinationOf(port);
        const works = device !== null && !isBlocked && isUp(port, node.get("networks", port.network_id));
        return {
          id: port.id,
          name: nameOf(port),
          addresses: node.cidrsOf(port),
          device,
          status: works ? "ACTIVE" : "DOWN",
          ...(to && { migration: { from: port["binding:host_id"], to, resumed: resumed.has(port.id) } }),
        };
      }),
    misplugged,
    routers: node.cloud.routers
      .filter((router) => node.hostsOfRouter(router).has(node.name))
      .map((router) => ({
        id: router.id,
        name: nameOf(router),
        distributed: router.distributed,
        ha: router.ha ?? false,
        ha_state: haStates.get(router.id)?.ha_state ?? null,
        gives_way: haStates.get(router.id)?.gives_way ?? [],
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
  drained,
  peers,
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
      `Host: ${host}${drained ? " (drained)" : ""}`,
      ...listed("Bridges", bridges),
      ...listed("Other bridges", other_bridges),
      ...listed("Rule sets", rule_sets),
    ].join("\n"),
    networks.length > 0 &&
      table(
        ["network", "type", "local vlan", "dhcp"],
        networks.map((one) => [
          one.name,
          one.segment ? describeSegment(asProvider(one.segment)) : one.type,
          one.local_vlan,
          one.dhcp ? "here" : "",
        ]),
      ),
    ports.length > 0 &&
      table(
        ["port", "addresses", "device", "status"],
        ports.map((one) => [one.name, one.addresses, one.device ?? "not plugged", one.status]),
      ),
    ...ports.flatMap(({ name, migration: one }) =>
      one
        ? `${name} is migrating from ${one.from} to ${one.to}, and has ${one.resumed ? "" : "not "}resumed there.`
        : [],
    ),
    routers.length > 0 &&
      table(
        ["router", "kind", "ha", "floating ips"],
        routers.map((one) => [
          one.name,
          one.distributed ? "distributed" : "central",
          one.ha_state ?? (one.ha ? "yes" : "no"),
          one.floating_ips,
        ]),
      ),
    peers.length > 0 &&
      table(
        ["peer", "local ip", "bfd"],
        peers.map((one) => [one.name, one.local_ip, one.drained ? "drained" : one.state]),
      ),
  ].filter((part) => part !== false);
}

/** What is wrong beyond this node's own objects, and what one dead host would stop. */
function alertsOf(liveness: Survey): string[] {
  const { routers_without_ha: single } = liveness;
  return [
    ...remarksOf(liveness).flatMap((remark) => (remark.status === "ok" ? [] : sentenceOf(remark))),
    ...(single.length > 0 ? [`the cloud has several l3 hosts, but these routers have no HA: ${listSome(single)}`] : []),
  ];
}

export class Status extends NodeCommand {
  static override summary = "Show what runs here, which peers are alive, and any drift from the stored state.";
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
    using host = this.engine.viewHost(outcome.node.config);
    const liveness = await survey(outcome.node, host);
    const bonds = await surveyBonds(outcome.node.facts.switch, host);
    const misplugged = await mispluggedInterfaces(outcome.node, host);
    const alerts = [...alertsOf(liveness), ...bondAlerts(bonds), ...misplugged.map(({ message }) => message)];
    const summary = summaryOf(outcome.node, outcome, liveness, misplugged, await resumedPorts(outcome.node, host));
    const verdict =
      drift.length === 0
        ? "No drift: the host matches the stored state."
        : `Drift: \`nucleon apply\` would make ${plural(drift.length, "change")}.\n${describeChanges(drift, flags.diff)}`;
    if (!flags.json) for (const warning of warnings) printWarning(warning);
    const held = this.engine.heldFiles.unedited(outcome.node.model);
    const holds = held.map(describeHold);
    const overrides = overridesOf(outcome.node.model, this.engine.options);
    const data = {
      ...summary,
      bonds,
      drift: changesAsJson(drift, flags.diff),
      overrides,
      alerts,
      warnings: [...warnings, ...holds],
      confirm_by: confirmBy,
      held_files: held.length > 0 ? held.flatMap(({ paths }) => paths) : undefined,
    };
    this.show(data, () =>
      [
        ...describe(summary),
        bondTable(bonds),
        verdict,
        overrides.map((override) => `Override: ${describeOverride(override)}.`).join("\n"),
        alerts.map((alert) => `Alert: ${alert}.`).join("\n"),
        ...holds,
        confirmBy && describeWait(confirmBy),
      ]
        .filter(Boolean)
        .join("\n\n"),
    );
    if (drift.length > 0) process.exitCode = DRIFT_STATUS;
  }
}
