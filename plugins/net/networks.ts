import { DeviceOwner, derived, isTunnelType, labelOf, type Network, type Node, opt } from "nucleon/internal";

const GATEWAYS: readonly string[] = [DeviceOwner.ROUTER_GATEWAY, DeviceOwner.FIP_GATEWAY];

/** Whether routers reach the network through `external_network_bridge`, bypassing br-int. */
const isBypassed = (node: Node, network: Network): boolean =>
  node.option(opt.externalBridge) !== undefined &&
  network["router:external"] &&
  node.portsOn(network.id).every((port) => GATEWAYS.includes(port.device_owner) || !node.isLocal(port));

function isReachable(node: Node, network: Network): boolean {
  const type = network["provider:network_type"];
  const physnet = network["provider:physical_network"];
  const label = labelOf("networks", network);
  if (isTunnelType(type) && !node.option(opt.tunnelTypes).includes(type)) {
    node.refuse(
      "networks",
      network,
      ["provider:network_type"],
      `${label} is ${type}, which is not in this node's tunnel_types`,
      `Add it: nucleon br setup --tunnel-types ${type} --local-ip IP, or agent.tunnel_types in the file's config.`,
    );
    return false;
  }
  if (physnet !== null && !node.option(opt.bridgeMappings).has(physnet)) {
    node.refuse(
      "networks",
      network,
      ["provider:physical_network"],
      `${label} is on ${physnet}, which is not in this node's bridge_mappings`,
      `Add it: nucleon br setup --bridge-mappings ${physnet}:BRIDGE, or ovs.bridge_mappings in the file's config.`,
    );
    return false;
  }
  return true;
}

/** Whether this node switches the network, and it is up. One that the node has no way to reach is refused. */
export const isSwitched = derived(
  (node: Node, network: Network): boolean =>
    node.isLocalNetwork(network) && !isBypassed(node, network) && isReachable(node, network) && network.admin_state_up,
);

export const switchedNetworks = derived((node: Node): Network[] =>
  node.localNetworks.filter((network) => isSwitched(node, network)),
);
