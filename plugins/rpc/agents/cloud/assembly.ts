// Joins what the agents know, from replies of different ages, into one cloud in which every reference resolves.
//
//   1. Each agent describes its cache in rows.
//   2. Networks, ports, routers and security groups are put together from those, and screened.
//   3. Trunks and routers' other resources are checked against that cloud, and the hosts in use are added.
//
// Each part is a pure function whose reads are tracked (src/incremental), so a notification costs only the parts that
// it concerns. A resource, a collection and the cloud stay the same objects until they change.
import {
  type Cloud,
  type Collection,
  derived,
  emptyCloud,
  memo,
  Outline,
  type Resource,
  same,
  sweep,
  unique,
} from "nucleon/internal";
import type { MeteredRouter } from "../../../metering/index.ts";
import { portsOf } from "../../wire/routers.ts";
import type { Agent } from "../agent.ts";
import type { AgentContext } from "../context.ts";
import type { Touched } from "../pass-result.ts";
import type { SharedState } from "../shared-state.ts";
import { carriedRouterRows } from "./carry-over.ts";
import { Draft } from "./draft.ts";
import { hostRows } from "./hosts.ts";
import { routerResourceRows } from "./kinds.ts";
import { networkRows } from "./network-rows.ts";
import { routerRows } from "./router-rows.ts";
import type { Row } from "./rows.ts";
import { securityGroupRows } from "./security-groups.ts";
import { trunkRows } from "./trunks.ts";

export interface Assembled {
  cloud: Cloud;
  warnings: readonly string[];
  metered: Readonly<Record<string, MeteredRouter>>;
  /** The preserved routers that another agent made. */
  foreign: readonly string[];
  faulty: Readonly<Record<string, { reason: string }>>;
}

/** What is carried over comes first, so that what the server has described wins. */
const coreRows = (draft: Draft): Row[] =>
  [carriedRouterRows, networkRows, routerRows, securityGroupRows].flatMap((rowsOf) => [...rowsOf(draft)]);

const lastRows = (draft: Draft): Row[] => [...routerResourceRows(draft), ...trunkRows(draft), ...hostRows(draft)];

const warningsOf = derived((draft: Draft) => unique(draft.all("warning").map(({ id }) => id)).sort());

const meteredOf = derived((draft: Draft) =>
  Object.fromEntries(draft.all("metered").map(({ id, record }) => [id, record])),
);

const faultsOf = derived((draft: Draft) => {
  const faults: Record<string, { reason: string }> = {};
  for (const { id, reason } of draft.all("fault")) faults[id] ??= { reason };
  return faults;
});

const foreignOf = derived((draft: Draft) =>
  draft
    .all("preserved")
    .flatMap(({ collection, id }) => (collection === "routers" && !draft.stored.lookup("routers", id) ? id : []))
    .sort(),
);

function positionOf(list: readonly Resource[], id: string): number {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((list[middle] as Resource).id < id) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A collection with these ids looked up again. It is sorted, so that the order of replies does not show as a change. */
function patched(list: Resource[], ids: Iterable<string>, lookup: (id: string) => Resource | undefined): Resource[] {
  let result = list;
  for (const id of [...ids].sort()) {
    const at = positionOf(result, id);
    const [before, now] = [result[at]?.id === id ? result[at] : undefined, lookup(id)];
    if (same(before, now)) continue;
    if (result === list) result = list.slice();
    result.splice(at, before ? 1 : 0, ...(now ? [now] : []));
  }
  return result;
}

const untouched = (): Touched => ({ ports: new Set(), routers: new Set(), leases: new Set() });

export class Assembly {
  readonly draft: Draft;
  private readonly steps: ((draft: Draft) => Iterable<Row>)[];
  private readonly outline: Outline<Draft, Row>;
  private cloud = emptyCloud();
  /** The ids of the resources that `cloud` has yet to follow. */
  private readonly changed = new Map<Collection, Set<string>>();
  private touched = untouched();

  constructor(context: AgentContext, shared: SharedState, agents: readonly Agent[]) {
    this.steps = [...agents.map((agent) => (draft: Draft) => agent.describe?.(draft) ?? []), coreRows, lastRows];
    this.outline = new Outline(() => this.draft, this.steps);
    this.draft = new Draft(context, shared, () => this.outline.items());
  }

  /** Follows the agents' caches. Preserved resources come from the stored cloud. */
  update(stored: Cloud): Assembled {
    const { draft, outline } = this;
    draft.begin(stored);
    for (const step of this.steps.keys()) {
      const difference = outline.update(step);
      draft.update(difference, outline.order);
      for (const row of [...difference.removed, ...difference.added]) this.note(row);
    }
    for (const [collection, ids] of this.changed) {
      const list = patched(this.cloud[collection], ids, (id) => draft.resource(collection, id));
      if (list !== this.cloud[collection]) this.cloud = { ...this.cloud, [collection]: list };
    }
    this.changed.clear();
    const [warnings, metered, faulty] = [warningsOf(draft), meteredOf(draft), faultsOf(draft)];
    const foreign = foreignOf(draft);
    sweep();
    return { cloud: this.cloud, warnings, metered, foreign, faulty };
  }

  private note(row: Row): void {
    const { ports, routers, leases } = this.touched;
    if (row.kind === "resource") memo(this.changed, row.collection, () => new Set()).add(row.id);
    else if (row.kind === "port") ports.add(row.id);
    else if (row.kind === "leases") leases.add(row.id);
    else if (row.kind === "router") {
      routers.add(row.id);
      for (const { port } of portsOf(row.known)) ports.add(port.id);
    }
  }

  touchAll(): void {
    const { draft } = this;
    for (const row of [...draft.all("port"), ...draft.all("router"), ...draft.all("leases")]) this.note(row);
  }

  /** What the agents have described anew since this was last asked. */
  takeTouched(): Touched {
    const { touched } = this;
    this.touched = untouched();
    return touched;
  }
}
