// The resources of plugins' kinds that the core's refer to, such as QoS policies.
import { CloudIndex, type Collection, emptyCloud, fieldOf, once, type Resource, singularOf } from "nucleon/internal";
import { HOLDERS, type Holder } from "../../wire/adapter.ts";
import { extensionFor } from "../referenced.ts";
import { admit } from "./admission.ts";
import type { Draft } from "./draft.ts";
import { type Row, warning } from "./rows.ts";

const nothing = once(() => new CloudIndex(emptyCloud()));

/** The holder's references, as `source` gives them, with what they refer to in `rows`. Any other reference is null. */
export function referencesOf(draft: Draft, holder: Holder, source: Resource | undefined, rows: Row[]) {
  const { referenced } = draft.shared;
  const resolve = (field: string, to: Collection): string | null => {
    const id = source && fieldOf(source, field)?.toString();
    if (!source || id === undefined) return null;
    if (!referenced.isEnabled(holder, to)) {
      const lack = `has no effect here, since agent.extensions lacks ${extensionFor(holder, to)}`;
      if (HOLDERS[holder] === "l3") rows.push(warning(`${singularOf(holder)} ${source.id}: its ${field} ${lack}`));
      return null;
    }
    const pulled = referenced.get(to, id);
    return pulled && admit(nothing(), to, pulled, rows) ? pulled.resource.id : null;
  };
  return Object.fromEntries(referenced.references[holder].map(([field, to]) => [field, resolve(field, to)]));
}
