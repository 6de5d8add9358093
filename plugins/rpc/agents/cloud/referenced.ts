// The resources of plugins' kinds that networks and ports refer to, such as QoS policies.
import { CloudIndex, type Collection, emptyCloud, fieldOf, once, type Resource } from "nucleon/internal";
import { admit } from "./admission.ts";
import type { Draft } from "./draft.ts";
import type { Row } from "./rows.ts";

const nothing = once(() => new CloudIndex(emptyCloud()));

/** The holder's references, as `source` gives them, with what they refer to in `rows`. Any other reference is null. */
export function referencesOf(draft: Draft, holder: "networks" | "ports", source: Resource | undefined, rows: Row[]) {
  const { referenced } = draft.shared;
  const resolve = (field: string, to: Collection): string | null => {
    const id = source && fieldOf(source, field)?.toString();
    const pulled = id === undefined ? undefined : referenced.get(to, id);
    return pulled && admit(nothing(), to, pulled, rows) ? pulled.resource.id : null;
  };
  return Object.fromEntries(referenced.references[holder].map(([field, to]) => [field, resolve(field, to)]));
}
