// A kind of resource is declared once, by the plugin that owns it. The file, the commands and the API follow from that.
import type * as z from "zod";
import type { Collection, Resource, ResourceOf } from "./resources.ts";
import type { Fault } from "./rules/fault.ts";

/** What a rule may ask of the cloud. A file answers from memory, and the server from its database. */
export interface CloudReader {
  lookup<C extends Collection>(collection: C, id: string | null | undefined): ResourceOf[C] | undefined;
  where<C extends Collection>(
    collection: C,
    field: keyof ResourceOf[C] & string,
    value: string,
  ): readonly ResourceOf[C][];
}

/** A field that holds another resource's id. In a file or a flag, a name will do. */
export interface Reference {
  to: Collection;
  /** When the other is deleted: that is refused, this one goes with it, or the field becomes null. */
  onDelete: "refuse" | "cascade" | "clear";
}

/** The entry points that other plugins load on demand. Each host plugin adds its own member. */
// biome-ignore lint/suspicious/noEmptyInterface: it is filled by declaration merging
export interface KindAdapters {}

export interface ResourceKind<R extends Resource = Resource> extends KindAdapters {
  collection: Collection;
  /** Its key in a body of one, and the `kind` of the changes to it. */
  singular: string;
  /** The file's fields, from `field.mapping`. It is built on first use. */
  schema(): z.ZodObject;
  /** They give the order of resolving, export, import and deletion. */
  references?: Readonly<Record<string, Reference>>;
  /** It may also be written in its parent, as the list `as`. `by` is its reference to that parent. */
  nested?: { by: string; as: string };
  /** What makes one without a name or an id the same in every run. */
  seed?(resource: R): string;
  /** Fills in what was left out, and gives each value its one spelling. References are ids by now. */
  complete?(resource: R, cloud: CloudReader): R;
  /** Its rules. The cloud may hold the resource itself, under its id. */
  check?(resource: R, cloud: CloudReader): Iterable<Fault>;
}
