// The oslo.versionedobjects form, in which `bulk_pull` and `push` carry resources.
import { pick } from "../api/resource.ts";
import type { Standard } from "../storage/tables.ts";

export const versioned = (name: string, version: string, data: object): object => ({
  "versioned_object.name": name,
  "versioned_object.namespace": "versionedobjects",
  "versioned_object.version": version,
  "versioned_object.data": data,
});

export const standardFields = (row: Standard & { name: string }): object =>
  pick(row, "id", "name", "project_id", "description", "revision_number", "created_at", "updated_at");
