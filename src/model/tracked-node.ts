// The node as a daemon's renderers see it. It notes what each of them reads, so that a change reruns only its readers.
import type { Option } from "../config/option.ts";
import type { Facts } from "../engine/facts.ts";
import { Sources } from "../incremental/cell.ts";
import { type Memo, TrackingMemo } from "../incremental/derived.ts";
import { isInRoot } from "../incremental/outline.ts";
import { type Index, type Key, RowList, type RowSet } from "../incremental/row-set.ts";
import { trackedMap, trackedRecord } from "../incremental/tracked.ts";
import type { NetState } from "../ip-lib/state.ts";
import type { PortState, SwitchState } from "../ovs-lib/switch-state.ts";
import { memo, same } from "../util/collections.ts";
import type { Path } from "./drafts.ts";
import { HeldNumbers } from "./held-numbers.ts";
import type { Model } from "./model.ts";
import { Node, type NodeContext } from "./node.ts";
import { collections } from "./registry.ts";
import type { Cloud, Collection, Resource } from "./resources.ts";

/** Nearly every renderer reads these, and they hardly ever change. */
const FIXED_IN_MODEL = ["switching", "serverDriven", "server", "agents"] as const;
const FIXED_IN_CONTEXT = ["hooks", "statePath", "stateDir"] as const;

const fixedOf = ({ name, alone, model, context }: Node): unknown[] => [
  name,
  alone,
  ...FIXED_IN_MODEL.map((field) => model[field]),
  ...FIXED_IN_CONTEXT.map((field) => context[field]),
];

/** The inputs of the renderers, and what they have drawn from them: from one pass to the next. */
export class NodeInputs {
  readonly memo = new TrackingMemo(() => this.node);
  readonly cloud = trackedRecord<Cloud>();
  readonly model = trackedRecord<Model>({ cloud: this.cloud, slots: trackedRecord() }, FIXED_IN_MODEL);
  readonly context = trackedRecord<NodeContext>(
    {
      facts: trackedRecord<Facts>({
        switch: trackedRecord<SwitchState>({ bridges: trackedMap(), ports: trackedMap() }),
        host: trackedRecord<NetState>({ links: trackedMap() }),
        namespaces: trackedMap(),
        shared: trackedMap(),
      }),
    },
    FIXED_IN_CONTEXT,
  );
  readonly devices = new RowList<PortState>();
  readonly numbers = new HeldNumbers();
  node!: TrackedNode;
  isRendering = false;
  private readonly rowSets = new Map<Collection, RowList<Resource>>();
  /** Warnings and refusals. Each stands for as long as a renderer that made it does. */
  private readonly complaints = new Map<string, (node: Node) => void>();
  private readonly complainers = new Sources<string>((key) => this.complaints.delete(key));
  /** The options that any pass has read. They count as fixed too. */
  private readonly options = new Map<Option, string | undefined>();
  private plain: Node | undefined;

  /** Whether what was drawn from the last node can serve this one. */
  canFollow(node: Node): boolean {
    const { plain, options, numbers } = this;
    if (!plain) return true;
    return (
      same(fixedOf(plain), fixedOf(node)) &&
      same(node.model.allocations, numbers.held) &&
      options.entries().every(([option, text]) => node.config.written(option) === text)
    );
  }

  /** Ends a rendering, once the renderers that are gone have been released. */
  settle({ config, model }: Node): void {
    for (const option of config.asked) memo(this.options, option, () => config.written(option));
    this.numbers.settle(model.allocations);
  }

  /** Marks the readers of all that differs from the last node. */
  follow(node: Node): void {
    const { model, cloud, context, facts } = node;
    for (const collection of collections()) this.rowsOf(collection).follow(cloud[collection]);
    if (facts.switch.ports !== this.plain?.facts.switch.ports) this.devices.follow([...facts.switch.ports.values()]);
    this.model.follow(cloud === model.cloud ? model : { ...model, cloud });
    this.context.follow(context);
    this.plain = node;
    this.node = new TrackedNode(node, this);
  }

  rowsOf(collection: Collection): RowList<Resource> {
    return this.rowSets.get(collection) ?? memo(this.rowSets, collection, () => new RowList());
  }

  complain(key: string, complaint: (node: Node) => void): void {
    this.complaints.set(key, complaint);
    this.complainers.read(key);
  }

  /** Reports the complaints of all renderers, whether or not they ran in this pass. */
  replayComplaints(): void {
    for (const complaint of this.complaints.values()) complaint(this.node);
  }
}

/** Outside a rendering it is a plain node, which borrows the indexes until the next one takes its place. */
class TrackedNode extends Node {
  readonly #inputs: NodeInputs;

  constructor({ model, context }: Node, inputs: NodeInputs) {
    super(model, context, inputs.numbers.allocatorFor(model.allocations));
    this.#inputs = inputs;
  }

  get #current(): NodeInputs | undefined {
    return this.#inputs.node === this ? this.#inputs : undefined;
  }

  get #tracking(): NodeInputs | undefined {
    return this.#inputs.isRendering ? this.#current : undefined;
  }

  /** A feature that is no part gets the plain data. A view is one object for all versions, so a cache by it would go stale. */
  get #viewing(): NodeInputs | undefined {
    return isInRoot() ? undefined : this.#tracking;
  }

  override get cloud(): Cloud {
    return this.#viewing?.cloud.view ?? super.cloud;
  }

  override get model(): Model {
    return this.#viewing?.model.view ?? super.model;
  }

  override get context(): NodeContext {
    return this.#viewing?.context.view ?? super.context;
  }

  override get memo(): Memo {
    return this.#tracking?.memo ?? super.memo;
  }

  protected override rowsOf(collection: Collection): RowSet<Resource> {
    return this.#current?.rowsOf(collection) ?? super.rowsOf(collection);
  }

  override devices(index: Index<PortState>, key: Key): readonly PortState[] {
    return this.#current?.devices.where(index, key) ?? super.devices(index, key);
  }

  override refuse(collection: Collection, resource: Resource, path: Path, message: string, hint: string): void {
    if (!this.#tracking) super.refuse(collection, resource, path, message, hint);
    else
      this.#inputs.complain(
        `${collection}/${resource.id}/${path}: ${message}`,
        refusal(collection, resource, path, message, hint),
      );
  }

  override refuseOption(option: Option, message: string, hint: string): void {
    if (!this.#tracking) super.refuseOption(option, message, hint);
    else this.#inputs.complain(`${option.key}: ${message}`, optionRefusal(option, message, hint));
  }

  override warn(message: string): void {
    if (!this.#tracking) super.warn(message);
    else this.#inputs.complain(message, warning(message));
  }
}

// These are made outside the class, so that they do not keep the node of their pass alive.
const refusal =
  (...args: Parameters<Node["refuse"]>) =>
  (node: Node): void =>
    node.refuse(...args);
const optionRefusal =
  (...args: Parameters<Node["refuseOption"]>) =>
  (node: Node): void =>
    node.refuseOption(...args);
const warning =
  (message: string) =>
  (node: Node): void =>
    node.warn(message);
