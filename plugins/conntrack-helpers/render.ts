// Each helper is one CT rule in the raw table, wherever its router translates addresses.
import {
  chains,
  derived,
  type Family,
  type HostObject,
  labelOf,
  type Node,
  part,
  type RuleSetId,
  Wrap,
} from "nucleon/internal";
import { localFloatingIpsOf } from "../dvr/index.ts";
import { floatingDevice, inEachNamespace, type NamespaceInstance, routerNamespaces } from "../l3/index.ts";
import { kernelHelperOf } from "./catalogue.ts";
import type { ConntrackHelper } from "./resources.ts";

const CHAIN = "cth";
const JUMP = `-j $${CHAIN}`;

/** The jumps to the helpers. A distributed router's copy sees both directions only of its own node's floating IPs. */
function jumpsOf(node: Node, { router, role }: NamespaceInstance, family: Family): string[] {
  if (role !== "local") return [JUMP];
  const here = localFloatingIpsOf(node, router);
  if (family === 6 || here.length === 0) return [];
  const outbound = here.map(({ fixed_ip_address }) => `-s ${fixed_ip_address}/32 ${JUMP}`);
  return [`-i ${floatingDevice(router)} ${JUMP}`, ...outbound];
}

function* helperRule(set: RuleSetId, family: Family, resource: ConntrackHelper): Iterable<HostObject> {
  const known = kernelHelperOf(resource);
  if (!known?.families.includes(family)) return;
  const { id, protocol, port } = resource;
  const { helper, kernelName = helper, module, natModule } = known;
  const rule = `-p ${protocol} -m ${protocol} --dport ${port} -j CT --helper ${kernelName}`;
  const dispensable = { collection: "conntrack_helpers", id, module } as const;
  yield { kind: "chain", ...set, family, table: "raw", name: CHAIN, rules: [rule], dispensable };
  // The rule makes the kernel load the helper, but not its other half.
  if (natModule && family === 4) yield { kind: "module", name: natModule };
}

const helpersIn = inEachNamespace(function* (node: Node, instance: NamespaceInstance) {
  const { router, netns } = instance;
  const set = { netns, wrap: Wrap.L3, owner: labelOf("routers", router) };
  const helpers = node.where("conntrack_helpers", "router_id", router.id);
  for (const family of [4, 6] as const) {
    const rules = helpers.flatMap((helper) => [...helperRule(set, family, helper)]);
    const jumps = rules.length > 0 ? jumpsOf(node, instance, family) : [];
    if (jumps.length > 0) yield* [...chains(set, family, "raw", { PREROUTING: jumps }), ...rules];
  }
});

const hasHelpers = derived((node: Node) => node.cloud.conntrack_helpers.length > 0);

export const renderHelpers = part(function* (node: Node) {
  if (hasHelpers(node)) yield* helpersIn(node, routerNamespaces(node, "central", "snat", "local"));
});
