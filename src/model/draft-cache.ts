import { memo } from "../util/collections.ts";
import { schemaOf } from "./drafts.ts";
import type { Collection } from "./resources.ts";

type Drafts = Map<Collection, Map<string, object>>;

/** The drafts of the last read of a watched file, by the JSON of their entries. An entry that is unchanged is not validated again. */
export class DraftCache {
  private last: Drafts = new Map();
  private next: Drafts = new Map();

  /** Undefined for an entry that has something to report. */
  draftOf(collection: Collection, entry: unknown): object | undefined {
    const key = JSON.stringify(entry);
    const draft = this.last.get(collection)?.get(key) ?? schemaOf(collection).safeParse(entry).data;
    if (draft) memo(this.next, collection, () => new Map()).set(key, draft);
    return draft;
  }

  /** Ends a read, and drops the drafts that it did not ask for. */
  settle(): void {
    [this.last, this.next] = [this.next, new Map()];
  }
}
