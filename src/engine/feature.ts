import type { Option } from "../config/option.ts";
import type { Node } from "../model/node.ts";
import { Desired, type HostObject } from "./objects.ts";

/** A plugin's part in describing the node. Both functions are pure: they read the node, and report through it. */
export interface Feature {
  name: string;
  options?: readonly Option[];
  /** It needs no switch, and so runs on a node that has none. */
  standalone?: boolean;
  /** Refuses options that contradict each other. It runs before the host is looked at, even when resources are unsound. */
  check?(node: Node): void;
  render(node: Node): Iterable<HostObject>;
}

export const activeFeatures = (features: readonly Feature[], node: Node): Feature[] =>
  features.filter((feature) => feature.standalone || node.model.switching);

export const render = (features: readonly Feature[], node: Node): Desired =>
  new Desired(activeFeatures(features, node).flatMap((feature) => [...feature.render(node)]));
