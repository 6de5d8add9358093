import { chained, type Difference } from "../incremental/equal.ts";
import type { Node } from "../model/node.ts";
import type { InstalledFlows } from "../ovs-lib/installed-flows.ts";
import { Delta } from "./delta.ts";
import type { Facts } from "./facts.ts";
import type { Feature } from "./feature.ts";
import type { Desired, HostObject } from "./objects.ts";
import { Rendering } from "./rendering.ts";

export interface Description {
  node: Node;
  desired: Desired;
  /** Without it, all is compared with the host. */
  delta?: Delta;
}

/**
 * What a daemon carries from pass to pass: the rendering, and the knowledge that the host matches it. A pass uses that
 * knowledge up, and only one that ends without a fault gives it back. So whatever goes wrong, the next compares in full.
 */
export class Memory {
  /** By bridge. */
  readonly flows = new Map<string, InstalledFlows>();
  private rendering: Rendering | undefined;
  /** The host as it was when it matched the rendering. */
  private matched: Facts | undefined;
  /** The host that the last description started from, and how the rendering has changed since. */
  private unapplied: { matched: Facts; difference: Difference<HostObject> } | undefined;

  get trustsHost(): boolean {
    return this.matched !== undefined;
  }

  describe(features: readonly Feature[], node: Node): Description {
    if (!this.rendering?.canFollow(node)) this.forget();
    const { matched, unapplied, rendering = new Rendering(features) } = this;
    [this.matched, this.rendering, this.unapplied] = [undefined, undefined, undefined];
    if (!matched) this.flows.clear();
    const update = rendering.update(node);
    const difference = unapplied ? chained(unapplied.difference, update) : update;
    this.rendering = rendering;
    this.unapplied = matched && { matched, difference };
    const delta = matched && new Delta(difference, matched, rendering.order);
    return { node: rendering.node, desired: rendering.desired, delta };
  }

  /** No driver has looked at the last description, so the next one may start from the same host. */
  resume(): void {
    this.matched = this.unapplied?.matched;
  }

  /** The host has been read back, and matches the last description. */
  trustHost(facts: Facts): void {
    [this.matched, this.unapplied] = [facts, undefined];
  }

  doubtHost(): void {
    this.matched = undefined;
  }

  forget(): void {
    [this.matched, this.rendering] = [undefined, undefined];
  }
}
