import { as, type Node, opt, option, quote } from "nucleon/internal";

/** OVS keeps a rate as 32 bits of bytes a second. */
export const MOST_UPLINK_KBPS = 34_359_738;

function bridgeRate(text: string): [bridge: string, kbps: number] {
  const [bridge, kbps, ...rest] = text.split(":");
  if (!bridge || !kbps || rest.length > 0) throw new Error(`${quote(text)} is not of the form BRIDGE:KBPS`);
  return [as.device(bridge), as.integer(1, MOST_UPLINK_KBPS)(kbps)];
}

export const qosOptions = {
  uplinkRates: option(
    "ovs.uplink_rates",
    (text) => new Map(as.list(bridgeRate)(text)),
    "",
    "BRIDGE:KBPS: the rate to which each NIC of a bridge is shaped while a guest has a minimum bandwidth there.",
  ),
};

export function checkUplinkRates(node: Node): void {
  const mapped = [...node.option(opt.bridgeMappings).values()];
  for (const bridge of node.option(qosOptions.uplinkRates).keys())
    if (!mapped.includes(bridge))
      node.refuseOption(
        qosOptions.uplinkRates,
        `${bridge} has a rate, but is not in bridge_mappings`,
        "Name the bridge of a physical network.",
      );
}
