import {
  type Cloud,
  DEAD_VLAN,
  listSome,
  type Node,
  NucleonError,
  nameOf,
  ownershipOf,
  type Port,
} from "nucleon/internal";
import { firewallDriverOf, firewallOptions } from "../../firewall/index.ts";
import type { Snapshot } from "./agent-set.ts";
import { agentOpt } from "./options.ts";

const MAX_NAMED = 20;

const named = (ports: readonly Port[]): string =>
  listSome(
    ports.map((port) => (port.name ? `${port.id} (${nameOf(port)})` : port.id)),
    MAX_NAMED,
  );

/** The VM ports with port security that another agent has wired. */
function wiredVmPorts(found: Node, { ports }: Cloud): Port[] {
  const wired = new Set(
    [...found.facts.switch.ports.values()]
      .filter((device) => device.bridge === found.integrationBridge && !ownershipOf(device))
      .flatMap(({ tag, portId }) => (tag && tag !== DEAD_VLAN ? (portId?.toLowerCase() ?? []) : [])),
  );
  return ports.filter(({ id, port_security_enabled }) => port_security_enabled && wired.has(id));
}

function checkFilters(found: Node, cloud: Cloud): void {
  const { config } = found;
  const driver = firewallDriverOf(config);
  const vmPorts = driver === "noop" ? [] : wiredVmPorts(found, cloud);
  const isChosen = config.isSet(firewallOptions.driver) && config.get(firewallOptions.driver) !== undefined;
  const stateless = new Set(cloud.security_groups.flatMap(({ id, stateful }) => (stateful ? [] : id)));
  const untracked = vmPorts.filter(({ security_groups }) => security_groups?.some((id) => stateless.has(id)));
  if (vmPorts.length > 0 && !isChosen)
    throw new NucleonError(
      "needs-confirmation",
      `firewall_driver is not set, so Neutron's agent has filtered nothing, and nucleon would start to filter these ports: ${named(vmPorts)}`,
      `Set ${firewallOptions.driver.key} to noop to leave them open, or to openvswitch to enforce their security groups.`,
    );
  if (untracked.length > 0 && driver === "openvswitch" && !config.isSet(agentOpt.enforceStateless))
    throw new NucleonError(
      "needs-confirmation",
      `Neutron's OVS firewall tracks connections in stateless security groups too, and nucleon would not, so replies may stop on these ports: ${named(untracked)}`,
      `Set ${agentOpt.enforceStateless.key} to false to go on tracking them, or to true to make the groups stateless.`,
    );
}

/** Refuses to take work over from Neutron's agents if that would change what passes, until the operator has chosen. */
export function checkTakeOver(found: Node, { server, cloud }: Snapshot["content"]): void {
  if (server === "neutron" && !(found.model.serverDriven && found.runs("ovs"))) checkFilters(found, cloud);
}
