import { Hook, type Node } from "nucleon/internal";

/** Whether the pipeline does distributed routing in flows, instead of in namespaces. */
export const flowRoutingHook = new Hook<[], boolean>();

export const hasFlowRouting = (node: Node): boolean => flowRoutingHook.ask(node).includes(true);
