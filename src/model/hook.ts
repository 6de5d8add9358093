import type { Node } from "./node.ts";

/** A feature's answer to a hook, as listed in its `hooks`. */
export interface HookHandler {
  hook: object;
  answer: (node: Node, ...args: never) => unknown;
}

/**
 * An extension point: a question that the core or a plugin asks of features that it does not import.
 * Answers are pure, like `render`. Every loaded feature answers, even one whose agent is left to Neutron.
 */
export class Hook<Args extends unknown[], Answer> {
  handle(answer: (node: Node, ...args: Args) => Answer): HookHandler {
    return { hook: this, answer };
  }

  /** The features' answers, in the order in which they render. */
  ask(node: Node, ...args: Args): Answer[] {
    return node.context.hooks
      .filter(({ hook }) => hook === this)
      .map(({ answer }) => (answer as (node: Node, ...args: Args) => Answer)(node, ...args));
  }
}
