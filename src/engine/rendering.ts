import { sweep } from "../incremental/cell.ts";
import type { Difference } from "../incremental/equal.ts";
import { Outline } from "../incremental/outline.ts";
import { RowSet } from "../incremental/row-set.ts";
import type { Node } from "../model/node.ts";
import { NodeInputs } from "../model/tracked-node.ts";
import { type Feature, renderFirst, renderLast } from "./feature.ts";
import { Desired, type HostObject } from "./objects.ts";

/**
 * A rendering that a daemon keeps up to date. It always equals what `render` gives. Every feature is asked in every
 * pass, so one that is no `part` is rendered whole.
 */
export class Rendering {
  private readonly inputs = new NodeInputs();
  private readonly outline: Outline<Node, HostObject>;
  private readonly first = new RowSet(() => this.outline.items(1));
  private readonly all = new RowSet(() => this.outline.items());
  readonly desired = new Desired(this.all);

  constructor(features: readonly Feature[]) {
    const described = new Desired(this.first);
    this.outline = new Outline<Node, HostObject>(
      () => this.inputs.node,
      [(node) => renderFirst(features, node), (node) => renderLast(features, node, described)],
    );
  }

  /** The node of the last update, with the numbers that are in use. */
  get node(): Node {
    return this.inputs.node;
  }

  /** Compares two of its objects by the order in which they are described. */
  get order(): (a: HostObject, b: HostObject) => number {
    return this.outline.order;
  }

  canFollow(node: Node): boolean {
    return this.inputs.canFollow(node);
  }

  /** Renders what differs for this node. After an error, the rendering is of no more use. */
  update(node: Node): Difference<HostObject> {
    const { inputs, outline } = this;
    inputs.follow(node);
    inputs.isRendering = true;
    try {
      const first = outline.update(0);
      this.first.update(first, outline.order);
      const last = outline.update(1);
      const both = { removed: first.removed.concat(last.removed), added: first.added.concat(last.added) };
      this.all.update(both, outline.order);
      sweep();
      inputs.settle(node);
      inputs.isRendering = false;
      inputs.replayComplaints();
      return both;
    } finally {
      inputs.isRendering = false;
    }
  }
}
