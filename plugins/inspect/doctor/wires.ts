import { addressOf, isTunnelType, labelOf, type Network, type Node, opt, tunnelNics, wireMtu } from "nucleon/internal";
import { bridgeOptions } from "../../br/index.ts";
import { ailing, type Finding, healthy } from "./finding.ts";

interface Load {
  network: Network;
  bytes: number;
}

const heaviest = (loads: readonly Load[]): Load | undefined => loads.toSorted((a, b) => b.bytes - a.bytes)[0];

function carries(subject: string, mtu: number, load: Load | undefined, raise: (bytes: number) => string): Finding {
  const topic = { check: "mtu", subject } as const;
  if (!load) return healthy(topic, `${mtu}, and no network uses it yet`);
  const { network, bytes } = load;
  const label = labelOf("networks", network);
  if (mtu >= bytes) return healthy(topic, `${mtu}, and ${label} needs ${bytes}`);
  const lower = `lower the network's mtu to ${network.mtu - (bytes - mtu)}`;
  return ailing(
    topic,
    true,
    `is ${mtu}, but ${label} needs ${bytes}: its large packets are lost`,
    `${raise(bytes)}, or ${lower}.`,
  );
}

function* checkDevice(node: Node, name: string, load: Load | undefined): Iterable<Finding> {
  const link = node.facts.host.links.get(name);
  if (link)
    yield carries(
      name,
      link.mtu,
      load,
      (bytes) => `ip link set ${name} mtu ${bytes} (and on the switch that it leads to)`,
    );
}

function* checkEndpoint(node: Node): Iterable<Finding> {
  const ip = node.option(opt.localIp);
  if (!ip || node.option(opt.tunnelTypes).length === 0) return;
  const { host, switch: state } = node.facts;
  const topic = { check: "configuration", subject: opt.localIp.key } as const;
  const device = host.addresses.find(({ cidr }) => addressOf(cidr) === ip)?.device;
  if (!device)
    return yield ailing(
      topic,
      true,
      `no device has ${ip}, so no tunnel works`,
      "Give the underlay's NIC this address, or correct local_ip.",
    );
  if (node.datapathType !== "system" && !state.ports.has(device))
    yield ailing(
      topic,
      true,
      `${ip} is on ${device}, and the userspace datapath sends tunnel packets only from its own bridges`,
      `Put ${device} into a bridge with datapath_type=${node.datapathType}, and move the address onto that bridge.`,
    );

  const loads = node.localNetworks
    .filter((network) => isTunnelType(network["provider:network_type"]))
    .map((network) => ({ network, bytes: wireMtu(node, network) }));
  for (const name of tunnelNics(node)) yield* checkDevice(node, name, heaviest(loads));
}

/** Whether the NICs can carry the networks' largest packets. */
export function* checkWires(node: Node): Iterable<Finding> {
  yield* checkEndpoint(node);
  for (const [physnet, bridge] of node.option(opt.bridgeMappings)) {
    const networks = node.localNetworks.filter((network) => network["provider:physical_network"] === physnet);
    const load = heaviest(networks.map((network) => ({ network, bytes: network.mtu })));
    const nic = node.option(opt.uplinks).get(bridge);
    if (nic) yield* checkDevice(node, nic, load);
    if (node.option(bridgeOptions.useVeth))
      yield carries(
        `veth to ${bridge}`,
        node.option(bridgeOptions.vethMtu),
        load,
        (bytes) => `nucleon br setup --set agent.veth_mtu=${bytes}`,
      );
  }
}
