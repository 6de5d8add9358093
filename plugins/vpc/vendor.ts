// What only a vendor's DPDK switch understands.
import { type Node, type Option, opt, type SwitchCallObject } from "nucleon/internal";
import { vpcOptions } from "./options.ts";

export function* vendorCalls(node: Node): Iterable<SwitchCallObject> {
  const calls = new Map<Option<boolean>, SwitchCallObject["args"][]>([
    [vpcOptions.ipv6, [["dpif-dpdk/ipv6_switch", "enable"]]],
    [
      vpcOptions.ifpV6,
      [
        ...["arp", "route", "ifp"].map((component) => ["dpif-dpdk/component", "load", component] as const),
        ["ext/route/create", "table_index=1", "type=hash_ipv6"],
        ["ext/route/local-ip/set", node.option(opt.localIp) ?? ""],
      ],
    ],
  ]);
  const wanted = [...calls].filter(([option]) => node.option(option));
  const names = wanted.map(([{ key }]) => key).join(" and ");
  const consequence = node.option(vpcOptions.ifpV6)
    ? "the flows are installed, so IPv6 neighbour discovery stays on this node"
    : "this one switches IPv6 without them";
  const ifNotOffered = `${names}: the switch lacks the commands of a vendor's DPDK switch; ${consequence}`;
  for (const [, list] of wanted) for (const args of list) yield { kind: "switch-call", args, ifNotOffered };
}
