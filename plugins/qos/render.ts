import {
  type Action,
  action,
  type Flow,
  flow,
  flows,
  type HostObject,
  isUp,
  type MeterObject,
  NETWORK_REGISTER,
  type Network,
  type Node,
  ownerOf,
  part,
  resubmit,
  Stage,
  setField,
  unique,
} from "nucleon/internal";
import { type PluggedPort, pluggedPortsOn } from "../net/index.ts";
import { burstOf, checkPort, effectiveRules, isLimit, type Limit, policyOf } from "./policies.ts";
import type { QosPolicy } from "./resources.ts";

/** The range of our meter ids. Other programs number theirs from 1, and the smallest datapath has 65536. */
const METERS = { name: "meter", min: 0x8000, max: 0xffff };

function meterFor(node: Node, { port, network }: PluggedPort, limit: Limit): MeterObject {
  const id = node.allocator.number(METERS, `${port.id}/${limit.direction}`) as number;
  return {
    kind: "meter",
    bridge: node.integrationBridge,
    id,
    kbps: limit.max_kbps,
    burstKbits: burstOf(limit, network.mtu),
  };
}

const through = (meter: MeterObject | undefined): Action[] => (meter ? [action(`meter:${meter.id}`)] : []);

function* egressFlows(inPort: string, meter: MeterObject | undefined, dscp: number | undefined): Iterable<Flow> {
  const next = resubmit(Stage.FROM_PORT);
  if (meter) yield flow(Stage.QOS, 10, { inPort }, [...through(meter), next]);
  if (dscp === undefined) return;
  for (const protocol of ["ip", "ipv6"] as const)
    yield flow(Stage.QOS, 20, { inPort, protocol }, [...through(meter), setField("ip_dscp", dscp), next]);
}

/** Meters traffic to a guest after the security groups, so that what they drop uses none of its bandwidth. */
function ingressFlows(node: Node, { port, network }: PluggedPort, meter: MeterObject): Flow[] {
  const macs = unique([
    port.mac_address,
    ...port.allowed_address_pairs.flatMap(({ mac_address }) => mac_address ?? []),
  ]);
  return macs.map((ethDst) =>
    flow(Stage.QOS_TO_PORT, 10, { [NETWORK_REGISTER]: node.localVlan(network), ethDst }, [
      ...through(meter),
      resubmit(Stage.OUTPUT),
    ]),
  );
}

const portQos = part(function* (node, _device: string, plugged: PluggedPort, policy: QosPolicy): Iterable<HostObject> {
  const rules = effectiveRules(policy);
  const [egress, ingress] = (["egress", "ingress"] as const).map((direction) => {
    const limit = rules.filter(isLimit).find((rule) => rule.direction === direction);
    return limit && meterFor(node, plugged, limit);
  });
  const dscp = rules.find((rule) => rule.type === "dscp_marking")?.dscp_mark;
  yield* [egress, ingress].filter((meter) => meter !== undefined);
  yield flows(node.integrationBridge, ownerOf("ports", plugged.port), [
    ...egressFlows(plugged.device.name, egress, dscp),
    ...(ingress ? ingressFlows(node, plugged, ingress) : []),
  ]);
});

const networkQos = part(function* (node, network: Network) {
  for (const port of node.portsOn(network.id)) checkPort(node, port);
  for (const plugged of pluggedPortsOn(node, network)) {
    const policy = policyOf(node, plugged.port);
    if (policy && isUp(plugged.port, network)) yield* portQos(node, plugged.device.name, plugged, policy);
  }
});

export const renderQos = part(function* (node) {
  if (node.cloud.qos_policies.length === 0) return;
  for (const network of node.cloud.networks) yield* networkQos(node, network);
});
