// The format of the files in the state folder, and the way from each earlier one.
import { isRecord } from "../util/collections.ts";
import type { Model } from "./model.ts";
import { perCollection, unclaimed } from "./registry.ts";
import type { Cloud } from "./resources.ts";

/** Turns the content of one file, such as `model` or `ledger`, into that of the next format. */
export type Migration = (name: string, content: unknown) => unknown;

/**
 * The first leads from format 1 to 2. Each runs when a file is read, and the file takes the new format when it is next
 * written. A new collection needs none.
 */
export const MIGRATIONS: readonly Migration[] = [];

export const STATE_FORMAT = MIGRATIONS.length + 1;

/** Every model has had these, so one without them is damaged, and must not be taken for an empty cloud. */
const ALWAYS_STORED = ["hosts", "networks", "subnets", "routers", "ports", "floatingips"];

const isCloud = (value: unknown): boolean =>
  isRecord(value) && ALWAYS_STORED.every((name) => name in value) && Object.values(value).every(Array.isArray);

export const isModel = (value: unknown): value is Model =>
  isRecord(value) &&
  Array.isArray(value.settings) &&
  isRecord(value.allocations) &&
  isRecord(value.slots) &&
  isCloud(value.cloud);

/** A collection that a stored model lacks is empty: its plugin is newer than the file. */
export const withAllCollections = ({ cloud, ...model }: Model): Model => ({
  ...model,
  cloud: { ...perCollection<Cloud>((collection) => cloud[collection] ?? []), ...unclaimed(cloud) },
});
