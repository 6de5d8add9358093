// Adds the resources of plugins' kinds, each screened by its kind's references and `check`.
import {
  type CloudReader,
  type Collection,
  fieldOf,
  kindOf,
  memo,
  type Resource,
  type ResourceOf,
  singularOf,
} from "nucleon/internal";
import type { Pulled } from "../../wire/adapter.ts";
import type { RouterResource } from "../../wire/routers.ts";
import type { CloudBuilder } from "./builder.ts";
import { addTargetPort } from "./ports.ts";

type Index = Map<string | undefined, Resource[]>;

const keyOf = (resource: Resource, field: string): string | undefined => fieldOf(resource, field)?.toString();

/** The cloud as a rule reads it, while resources are admitted one by one: of two that conflict, the first stays. */
class Admission implements CloudReader {
  private readonly indexes = new Map<Collection, Map<string, Index>>();

  constructor(private readonly cloud: CloudBuilder) {}

  lookup<C extends Collection>(collection: C, id: string | null | undefined): ResourceOf[C] | undefined {
    return this.cloud.tables[collection].get(id ?? "");
  }

  where<C extends Collection>(collection: C, field: string, value: string | undefined): readonly ResourceOf[C][] {
    const byField = memo(this.indexes, collection, () => new Map<string, Index>());
    const index = memo(byField, field, () =>
      Map.groupBy<string | undefined, Resource>(this.cloud.tables[collection].values(), (one) => keyOf(one, field)),
    );
    return (index.get(value) ?? []) as ResourceOf[C][];
  }

  private faultOf(collection: Collection, resource: Resource): string | undefined {
    const kind = kindOf(collection);
    for (const [field, { to }] of Object.entries(kind.references ?? {}))
      for (const id of [fieldOf(resource, field)].flat())
        if (typeof id === "string" && !this.lookup(to, id)) return `${singularOf(to)} ${id} is not known on this node`;
    const [fault] = kind.check?.(resource, this) ?? [];
    return fault && [fault.path.join("."), fault.message].filter(Boolean).join(": ");
  }

  /** Adds the resource, or records why not. Returns whether the cloud has it. */
  admit(collection: Collection, { resource, warnings = [] }: Pulled): boolean {
    const { tables, faults } = this.cloud;
    if (tables[collection].has(resource.id)) return true;
    const fault = this.faultOf(collection, resource);
    if (fault) {
      faults.about(collection, resource.id)(`it is left out: ${fault}`);
      return false;
    }
    (tables[collection] as Map<string, Resource>).set(resource.id, resource);
    for (const [field, index] of this.indexes.get(collection) ?? [])
      memo(index, keyOf(resource, field), () => []).push(resource);
    this.cloud.warn(...warnings);
    return true;
  }
}

/** Adds what the networks and the local ports refer to. Any other such reference becomes null. */
function addReferenced(cloud: CloudBuilder, admission: Admission): void {
  const { referenced } = cloud.shared;
  for (const holder of ["networks", "ports"] as const)
    for (const [field, to] of referenced.references[holder])
      for (const resource of cloud.tables[holder].values()) {
        const source = holder === "ports" ? (cloud.pluggedPorts.get(resource.id) ?? resource) : resource;
        const id = holder === "networks" || cloud.isLocal(resource.id) ? keyOf(source, field) : undefined;
        const pulled = id === undefined ? undefined : referenced.get(to, id);
        Object.assign(resource, { [field]: pulled && admission.admit(to, pulled) ? id : null });
      }
}

function addRouterResource(cloud: CloudBuilder, admission: Admission, one: RouterResource): void {
  const { collection, singular, references } = one.wire.kind;
  const parent = references?.[one.wire.parent]?.to as Collection;
  // A parent that is left out has its own warning.
  if (!cloud.tables[parent].has(one.parentId)) return;
  if (!one.pulled) cloud.faults.about(collection, one.id)(`it is left out: ${one.fault}`);
  if (!one.pulled || !admission.admit(collection, one.pulled))
    cloud.faults.imply(parent, one.parentId, `its ${singular} ${one.id} is left out`);
}

export function addKinds(cloud: CloudBuilder): void {
  const resources = cloud.routers.flatMap((known) => known.resources);
  for (const { target } of resources) if (target) addTargetPort(cloud, target);
  const admission = new Admission(cloud);
  addReferenced(cloud, admission);
  for (const one of resources) addRouterResource(cloud, admission, one);
}
