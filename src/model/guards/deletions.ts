// A file that was cut off is often still valid, and looks like a wish to delete.
import { listSome, plural } from "../../util/text.ts";
import type { KeyCounts } from "../cloud-file.ts";
import type { CloudIndex } from "../cloud-index.ts";
import { deriveId } from "../derive.ts";
import type { Entry } from "../drafts.ts";
import { outOfPlace } from "../identity.ts";
import { collections, kindOf, labelOf } from "../registry.ts";
import type { Cloud, Collection, Resource } from "../resources.ts";
import type { Risk } from "./risk.ts";

const TYPE = "provider:network_type";

const isWritten = (resource: Resource): boolean => resource.source === "file" && !("derived" in resource);

/** The labels of what files declared before, and no longer do. */
function leaving(before: Cloud, after: Cloud, collection: Collection): string[] {
  const [had, has] = [before[collection] as Resource[], after[collection] as Resource[]];
  const staying = new Set(outOfPlace(has, had).map(({ id }) => id));
  return outOfPlace(had, has).flatMap((one) =>
    isWritten(one) && !staying.has(one.id) ? labelOf(collection, one) : [],
  );
}

export function largeDeletion(before: Cloud, after: Cloud): Risk[] {
  const counted = ["networks", "routers", "ports"] as const;
  const labels = counted.flatMap((collection) => leaving(before, after, collection));
  if (labels.length <= 5) return [];
  const total = counted.flatMap((collection) => (before[collection] as Resource[]).filter(isWritten)).length;
  if (labels.length * 2 <= total) return [];
  return [
    {
      message: `this would delete ${labels.length} of ${total} networks, routers and ports: ${listSome(labels)}`,
      cure: "Check that the file is whole.",
    },
  ];
}

/** Deletions from a collection whose key fewer documents have than before. */
export function vanishedKeys(before: Cloud, after: Cloud, keysBefore: KeyCounts, keys: KeyCounts): Risk[] {
  return collections().flatMap((collection) => {
    // What is stored stood under its key, except for what may stand in its parent.
    const had = keysBefore[collection] ?? (kindOf(collection).nested ? 0 : 1);
    const has = keys[collection] ?? 0;
    const labels = has < had ? leaving(before, after, collection) : [];
    if (labels.length === 0) return [];
    const state = has === 0 ? "is missing or has no value" : `is left in only ${plural(has, "file")} of ${had}`;
    return {
      message: `the key "${collection}" ${state}, which would delete ${listSome(labels)}`,
      cure: `Check that no file is cut off or left out. To delete them, write "${collection}: []".`,
    };
  });
}

/** A network whose type was left out becomes `local` when `config`, and with it `tunnel_types`, is cut off. */
export function strandedNetworks(before: CloudIndex, after: CloudIndex, entries: readonly Entry<"networks">[]): Risk[] {
  if (!after.cloud.networks.some((network) => network[TYPE] === "local")) return [];
  const labels = entries.flatMap(({ draft }) => {
    const [old, now] = [before, after].map((cloud) =>
      cloud.lookup("networks", draft.id ?? deriveId("networks", draft.name)),
    );
    const isStranded = old?.[TYPE] !== "local" && now?.[TYPE] === "local" && !draft[TYPE];
    return old && isStranded ? labelOf("networks", old) : [];
  });
  if (labels.length === 0) return [];
  return [
    {
      message: `${listSome(labels)} would become local, and no longer reach other hosts`,
      cure: `Check that the file still sets tunnel_types, or write "${TYPE}: local".`,
    },
  ];
}
