// What the OVS agent reports for Placement: the bandwidth of its bridges, and the packet rate of its switch.
import { as, type Config, type Node, type Option, opt, option, type Parser, quote } from "nucleon/internal";

const amount = as.integer(0, Number.MAX_SAFE_INTEGER);

/** Null for a direction that is left empty, and so has no inventory. */
type Rates = Record<string, number | null>;

/** Items of a name and a rate for each direction, as `br-ex:1000:2000`. A bare name has no rates. */
const ratesBy =
  (name: string, ...directions: string[]): Parser<Map<string, Rates>> =>
  (text) => {
    const found = new Map<string, Rates>();
    for (const item of as.list(as.text)(text)) {
      const [key = "", ...rates] = item.split(":");
      if (rates.length > 0 && rates.length !== directions.length)
        throw new Error(`${quote(item)} is not of the form ${[name, ...directions].join(":").toUpperCase()}`);
      if (found.has(key)) throw new Error(`${quote(key)} is listed twice`);
      found.set(key, Object.fromEntries(directions.map((way, at) => [way, rates[at] ? amount(rates[at]) : null])));
    }
    return found;
  };

/** `key:value` items, whose values may repeat. */
const dictionary =
  <T>(key: Parser<string>, value: (text: string, key: string) => T): Parser<Map<string, T>> =>
  (text) => {
    const found = new Map<string, T>();
    for (const item of as.list(as.text)(text)) {
      const [, left, right] = /^([^:]*):(.*)$/.exec(item) ?? [];
      if (left === undefined || right === undefined) throw new Error(`${quote(item)} is not of the form KEY:VALUE`);
      if (found.has(key(left))) throw new Error(`${quote(left)} is listed twice`);
      found.set(key(left), value(right, key(left)));
    }
    return found;
  };

const ratio = as.matching(/^\+?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i, "a number of 0 or more");

const inventory = (key: string, of: string): Option<Map<string, number>> =>
  option(
    key,
    dictionary(as.oneOf("allocation_ratio", "max_unit", "min_unit", "reserved", "step_size"), (text, name) =>
      name === "allocation_ratio" ? Number(ratio(text)) : amount(text),
    ),
    "allocation_ratio:1.0,min_unit:1,step_size:1,reserved:0",
    `The other fields of Placement's inventories of ${of}.`,
  );

export const placementOpt = {
  bandwidths: option(
    "ovs.resource_provider_bandwidths",
    ratesBy("bridge", "egress", "ingress"),
    "",
    "BRIDGE:EGRESS:INGRESS: the kbit/s that Placement may hand out as minimum bandwidths.",
  ),
  hypervisors: option(
    "ovs.resource_provider_hypervisors",
    dictionary(as.text, as.text),
    "",
    "BRIDGE:HYPERVISOR: the resource provider under which a bridge's stands.",
  ),
  defaultHypervisor: option(
    "ovs.resource_provider_default_hypervisor",
    as.optional(as.text),
    "",
    "The hypervisor of the other bridges; by default the machine's canonical name.",
  ),
  inventory: inventory("ovs.resource_provider_inventory_defaults", "bandwidth"),
  packetRates: option(
    "ovs.resource_provider_packet_processing_without_direction",
    ratesBy("hypervisor", "any"),
    "",
    "HYPERVISOR:KPPS: the packet rate that Placement may hand out. An empty name is this host.",
  ),
  directedPacketRates: option(
    "ovs.resource_provider_packet_processing_with_direction",
    ratesBy("hypervisor", "egress", "ingress"),
    "",
    "HYPERVISOR:EGRESS:INGRESS: the same for each direction, in place of the above.",
  ),
  packetInventory: inventory("ovs.resource_provider_packet_processing_inventory_defaults", "packet rate"),
  tunnelled: option(
    "ml2.tunnelled_network_rp_name",
    as.text,
    "rp_tunnelled",
    "What stands for the tunnels in place of a bridge, in these options.",
  ),
};

const PACKET_RATES = [placementOpt.packetRates, placementOpt.directedPacketRates];

/** Refuses what Neutron's agent would not start with. */
export function checkPlacement(node: Node): void {
  if (!node.model.serverDriven || !node.runs("ovs")) return;
  const devices = [...node.option(opt.bridgeMappings).values(), node.option(placementOpt.tunnelled)];
  for (const name of node.option(placementOpt.bandwidths).keys())
    if (!devices.includes(name))
      node.refuseOption(
        placementOpt.bandwidths,
        `${quote(name)} is no bridge of bridge_mappings`,
        "Name one of those.",
      );
  if (PACKET_RATES.every((rates) => node.option(rates).size > 0))
    node.refuseOption(
      placementOpt.directedPacketRates,
      `cannot stand with ${placementOpt.packetRates.key}`,
      "Keep one.",
    );
  for (const rates of PACKET_RATES)
    if (node.option(rates).has("") && node.option(rates).has(node.name))
      node.refuseOption(rates, `has ${node.name} twice: by its name, and by an empty one`, "Keep one.");
}

/**
 * Neutron 21 knows no provider for the tunnels, but looks up every hypervisor that is named, and stops at an unknown one.
 * So the tunnels bring in no hypervisor of their own unless an option names them.
 */
function hypervisorsOf(config: Config, machine: string): Record<string, string> {
  const named = config.get(placementOpt.hypervisors);
  const hypervisorOf = (device: string): string =>
    named.get(device) || config.get(placementOpt.defaultHypervisor) || machine;
  const bridges = [...config.get(opt.bridgeMappings).values()];
  const tunnels = config.get(placementOpt.tunnelled);
  const isWanted = named.has(tunnels) || config.get(placementOpt.bandwidths).has(tunnels);
  const isHarmless = bridges.length === 0 || bridges.map(hypervisorOf).includes(hypervisorOf(tunnels));
  const devices = tunnels && (isWanted || isHarmless) ? [...bridges, tunnels] : bridges;
  return Object.fromEntries(devices.map((device) => [device, hypervisorOf(device)]));
}

const nameOf = ({ key }: Option): string => key.slice("ovs.".length);

/** The report's `configurations`. `host` is the agent's, and `machine` the name that a hypervisor here has by default. */
export function placementReport(config: Config, host: string, machine: string): Record<string, unknown> {
  const plain = [placementOpt.bandwidths, placementOpt.inventory, placementOpt.packetInventory];
  return Object.fromEntries([
    ...plain.map((one: Option<Map<string, unknown>>) => [nameOf(one), Object.fromEntries(config.get(one))]),
    ...PACKET_RATES.map((one) => [
      nameOf(one),
      Object.fromEntries([...config.get(one)].map(([name, rates]) => [name || host, rates])),
    ]),
    [nameOf(placementOpt.hypervisors), hypervisorsOf(config, machine)],
  ]);
}
