// The policy bridge only cross-connects each guest with its own patch port. It has no flow by which two guests meet,
// and in secure mode none while it is empty.
import {
  DROP,
  flow,
  flows,
  type HostObject,
  type Node,
  opt,
  output,
  ownerOf,
  part,
  partForEach,
  patchNames,
  TRUNK_BRIDGE_PREFIX,
} from "nucleon/internal";
import { BASE, bridge } from "../br/index.ts";
import { type FrontGuest, frontGuestsOn, guestPatch } from "./front.ts";

const CROSS_CONNECT = 0;

const crossConnects = partForEach(
  ({ device }: FrontGuest) => device.name,
  function* (node, { device, portId }): Iterable<HostObject> {
    const { outer } = patchNames("policy", portId);
    const port = node.lookup("ports", portId);
    yield guestPatch(node, { role: "policy", portId, frontBridge: device.bridge });
    if (!port || !device.ofport) return;
    yield flows(device.bridge, ownerOf("ports", port), [
      flow(CROSS_CONNECT, 10, { inPort: device.name }, [output(outer)]),
      flow(CROSS_CONNECT, 10, { inPort: outer }, [output(device.name)]),
    ]);
  },
);

/** The first guest of each port. A patch port has room for one. */
function joinedGuests(node: Node, name: string): FrontGuest[] {
  const joined = new Map<string, FrontGuest>();
  for (const guest of frontGuestsOn(node, name)) {
    const { inner } = patchNames("policy", guest.portId);
    const first = joined.get(inner);
    if (!first) joined.set(inner, guest);
    else if (guest.device.ofport)
      node.warn(`${guest.device.name} on ${name} passes nothing: ${first.device.name} stands for the same port`);
  }
  return [...joined.values()];
}

export const renderPolicyBridge = part(function* (node): Iterable<HostObject> {
  const name = node.option(opt.policyBridge);
  if (!name) return;
  // Any other program's flow, such as the NORMAL of a bridge made by hand, could lead past the filters.
  yield { ...bridge(node, name), exclusive: true };
  yield flows(name, BASE, [flow(CROSS_CONNECT, 0, {}, DROP)]);
  yield* crossConnects(node, joinedGuests(node, name));
});

export function checkPolicyBridge(node: Node): void {
  const name = node.option(opt.policyBridge);
  const others = [
    node.integrationBridge,
    node.option(opt.tunnelBridge),
    node.option(opt.externalBridge),
    ...node.option(opt.bridgeMappings).values(),
  ];
  if (name && (others.includes(name) || name.startsWith(TRUNK_BRIDGE_PREFIX)))
    node.refuseOption(opt.policyBridge, `${name} has another job`, "Give it a name of its own, such as br-ply.");
}
