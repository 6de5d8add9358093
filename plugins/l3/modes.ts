import { type AgentMode, type Host, type Node, opt } from "nucleon/internal";

export const isDistributing = (node: Node): boolean =>
  // The option is the OVS agent's. Without that agent, use the L3 agent's mode.
  node.runs("ovs") ? node.option(opt.distributedRouting) : (node.option(opt.agentMode) ?? "legacy") !== "legacy";

/** This node's part in distributed routing. */
export function agentModeOf(node: Node): AgentMode {
  if (node.model.serverDriven && !node.runs("l3")) return isDistributing(node) ? "dvr" : "legacy";
  const hasL3Role = node.alone || node.self?.roles.includes("l3");
  return node.option(opt.agentMode) ?? (!isDistributing(node) ? "legacy" : hasL3Role ? "dvr_snat" : "dvr");
}

export const reachesOutside = (mode: Host["agent_mode"]): boolean => mode !== "dvr_no_external" && mode !== "legacy";

export const hasExternalAccess = (node: Node): boolean => reachesOutside(agentModeOf(node));
