// Screens a resource of a plugin's kind by the kind's references and `check`.
import { type CloudReader, type Collection, fieldOf, kindOf, type Resource, singularOf } from "nucleon/internal";
import type { Pulled } from "../../wire/adapter.ts";
import { fault, type Row, resourceRow, warning } from "./rows.ts";

function faultOf(cloud: CloudReader, collection: Collection, resource: Resource): string | undefined {
  const kind = kindOf(collection);
  for (const [field, { to }] of Object.entries(kind.references ?? {}))
    for (const id of [fieldOf(resource, field)].flat())
      if (typeof id === "string" && !cloud.lookup(to, id)) return `${singularOf(to)} ${id} is not known on this node`;
  const [first] = kind.check?.(resource, cloud) ?? [];
  return first && [first.path.join("."), first.message].filter(Boolean).join(": ");
}

/** Adds the resource to `rows`, or why it is left out. Returns whether it is in. */
export function admit(cloud: CloudReader, collection: Collection, pulled: Pulled, rows: Row[]): boolean {
  const { resource, warnings = [] } = pulled;
  const reason = faultOf(cloud, collection, resource);
  if (reason) rows.push(...fault(collection, resource.id, `it is left out: ${reason}`));
  else rows.push(resourceRow(collection, resource), ...warnings.map(warning));
  return !reason;
}
