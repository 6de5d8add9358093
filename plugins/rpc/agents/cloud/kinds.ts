// Adds the resources of plugins' kinds that belong to routers, such as port forwardings.
import {
  type CloudReader,
  type Collection,
  derived,
  fieldOf,
  type Index,
  memo,
  type Resource,
  type ResourceOf,
  unique,
} from "nucleon/internal";
import type { RouterResource } from "../../wire/routers.ts";
import { routerWires } from "../router-resources.ts";
import { admit } from "./admission.ts";
import { type Draft, forEach } from "./draft.ts";
import { fault, impliedFault, type Row, type RowOf } from "./rows.ts";

const keyOf = (resource: Resource, field: string): string | undefined => fieldOf(resource, field)?.toString();

const resourceIndexes = new Map<string, Index<RowOf<"resource">>>();
const resourcesBy = (field: string) => memo(resourceIndexes, field, () => (row) => keyOf(row.resource, field));

const keysOf = ({ known }: RowOf<"router">, field: string): string[] =>
  known.resources.flatMap(({ pulled }) => (pulled ? (keyOf(pulled.resource, field) ?? "") : []));

const routerIndexes = new Map<string, Index<RowOf<"router">>>();
const routersBy = (field: string) => memo(routerIndexes, field, () => (row) => keysOf(row, field));

/** By field and value. */
type Answers = Map<string, Map<string | undefined, Resource[]>>;

/**
 * The cloud as a rule reads it, while one router's resources are admitted one by one. Of two that conflict the first
 * stays, in the order of the routers' ids.
 */
class Admission implements CloudReader {
  readonly rows: Row[] = [];
  private readonly answers = new Map<Collection, Answers>();

  constructor(
    private readonly draft: Draft,
    private readonly routerId: string,
  ) {}

  lookup<C extends Collection>(collection: C, id: string | null | undefined): ResourceOf[C] | undefined {
    return this.where(collection, "id", id ?? "")[0];
  }

  where<C extends Collection>(collection: C, field: string, value: string | undefined): readonly ResourceOf[C][] {
    const answers = memo(this.answers, collection, (): Answers => new Map());
    const find = (): Resource[] =>
      this.candidates(collection, field, value).filter((one) => keyOf(one, field) === value);
    return memo(
      memo(answers, field, () => new Map()),
      value,
      find,
    );
  }

  private candidates(collection: Collection, field: string, value: string | undefined): Resource[] {
    const { draft, routerId } = this;
    if (!routerWires(draft.context).some(({ kind }) => kind.collection === collection)) {
      const ids = unique(draft.resourcesWhere(collection, resourcesBy(field), value).map(({ id }) => id));
      return ids.flatMap((id): Resource | Resource[] => draft.resource(collection, id) ?? []);
    }
    const holders = draft.where("router", routersBy(field), value ?? "").map(({ id }) => id);
    const earlier = holders.filter((id) => id < routerId).sort();
    return [...earlier.flatMap((id) => admittedTo(draft, id)), ...this.rows].flatMap((row) =>
      row.kind === "resource" && row.collection === collection ? row.resource : [],
    );
  }

  add({ wire, id, parentId, pulled, fault: reason }: RouterResource): void {
    const { collection, singular, references } = wire.kind;
    const parent = references?.[wire.parent]?.to as Collection;
    // A parent that is left out has its own warning.
    if (!this.lookup(parent, parentId)) return;
    if (!pulled) this.rows.push(...fault(collection, id, `it is left out: ${reason}`));
    if (pulled && admit(this, collection, pulled, this.rows))
      for (const [field, byValue] of this.answers.get(collection) ?? [])
        byValue.get(keyOf(pulled.resource, field))?.push(pulled.resource);
    else this.rows.push(impliedFault(parent, parentId, `its ${singular} ${id} is left out`));
  }
}

const admittedTo: (draft: Draft, routerId: string) => Row[] = derived((draft: Draft, routerId: string) => {
  const admission = new Admission(draft, routerId);
  for (const one of draft.about("router", routerId)[0]?.known.resources ?? []) admission.add(one);
  return admission.rows;
});

const withResources = derived((draft: Draft) =>
  draft
    .all("router")
    .filter(({ known }) => known.resources.length > 0)
    .map(({ id }) => id),
);

export const routerResourceRows = forEach(withResources, admittedTo);
