// The oslo.versionedobjects form, in which `bulk_pull` and `push` carry resources.
import { pick } from "../api/resource.ts";
import type { Rows, Standard, Table } from "../storage/tables.ts";
import { latestOf, type Notifications } from "./notifications.ts";

export const versioned = (name: string, version: string, data: object): object => ({
  "versioned_object.name": name,
  "versioned_object.namespace": "versionedobjects",
  "versioned_object.version": version,
  "versioned_object.data": data,
});

export const standardFields = (row: Standard & { name: string }): object =>
  pick(row, "id", "name", "project_id", "description", "revision_number", "created_at", "updated_at");

/** Pushes each row of a table that came, changed or went. `type` is as `NDPProxy-1.0`. */
export function pushChanges<T extends Table>(
  out: Notifications,
  table: T,
  type: string,
  objectOf: (row: Rows[T]) => object,
): void {
  const byEvent = Map.groupBy(out.changes(table), ({ before, after }) =>
    !after ? "deleted" : before ? "updated" : "created",
  );
  for (const [event, changes] of byEvent) out.push(type, event, changes.map(latestOf).map(objectOf));
}
