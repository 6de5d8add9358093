import { derived, labelOf, type Node, opt, type Router } from "nucleon/internal";
import { agentModeOf, isDistributing } from "../l3/index.ts";
import { checkMacs } from "./macs.ts";

const TURN_ON = "Turn it on with `nucleon dvr flows`, or with agent.enable_distributed_routing in the file's config.";

const checkRouter = derived((node: Node, router: Router): void => {
  const hosts = node.hostsOfRouter(router);
  // Also check a router that is on no host yet, since its first guest may be on this node.
  if (!hosts.has(node.name) && hosts.size > 0) return;
  const label = labelOf("routers", router);
  const mode = agentModeOf(node);
  const refuse = (message: string, hint: string): void =>
    node.refuse("routers", router, ["distributed"], message, hint);

  if (!isDistributing(node))
    refuse(`${label} is distributed, but enable_distributed_routing is off on ${node.name}`, TURN_ON);
  else if (mode === "legacy")
    refuse(
      `${label} is distributed, but agent_mode is legacy on ${node.name}`,
      "Use dvr, dvr_snat or dvr_no_external.",
    );
  else if (mode !== "dvr_snat" && !node.alone && router.external_gateway_info && node.carries(router))
    refuse(
      `${label} has its SNAT on ${node.name}, but agent_mode is ${mode} there`,
      "Make the mode dvr_snat, or give the role l3 to another host instead.",
    );
});

/** Options that contradict each other. */
export function checkOptions(node: Node): void {
  const mode = node.option(opt.agentMode);
  if (!isDistributing(node)) {
    if (mode && mode !== "legacy")
      node.warn(`agent_mode ${mode} has no effect while enable_distributed_routing is off`);
    return;
  }
  checkMacs(node);
  if (node.option(opt.tunnelTypes).length > 0 && !node.option(opt.localIp))
    node.refuseOption(
      opt.distributedRouting,
      "enable_distributed_routing over tunnel_types needs local_ip, which is not set",
      "Give this node's tunnel endpoint: nucleon br setup --local-ip IP, or local_ip in hosts.",
    );
}

/** Distributed routers that this node's options cannot carry. */
export const checkRouters = derived((node: Node): void => {
  for (const router of node.where("routers", "distributed", "true")) checkRouter(node, router);
});
