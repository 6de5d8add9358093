// A kind of resource is declared once, by the plugin that owns it. The file, the commands and the API follow from that.
import type * as z from "zod";
import type { KindView } from "../cli/views.ts";
import type { CloudIndex } from "./cloud-index.ts";
import type { Drafts } from "./drafts.ts";
import type { Risk } from "./guards/risk.ts";
import type { Collection, Resource, ResourceOf } from "./resources.ts";
import type { Fault } from "./rules/fault.ts";

/** What a rule may ask of the cloud. A file answers from memory, and the server from its database. */
export interface CloudReader {
  lookup<C extends Collection>(collection: C, id: string | null | undefined): ResourceOf[C] | undefined;
  /** The resources whose field has this value, or without one those that lack it. */
  where<C extends Collection>(
    collection: C,
    field: keyof ResourceOf[C] & string,
    value: string | undefined,
  ): readonly ResourceOf[C][];
}

/** A field that holds another resource's id, or a list of ids. In a file or a flag, a name will do. */
export interface Reference {
  to: Collection;
  /** When the other is deleted: that is refused, this one goes with it, or the field lets go of it. */
  onDelete: "refuse" | "cascade" | "clear";
  /** Of an extension's field: a body saved from a server may have an id there, in a file that declares none of `to`. */
  mayBeUndeclared?: true;
}

/** The pure rules of some fields of a resource. */
export interface FieldRules<R extends Resource = Resource> {
  /** They give the order of resolving, export, import and deletion. */
  references?: Readonly<Record<string, Reference>>;
  /** Fills in what was left out, and gives each value its one spelling. References are ids by now. */
  complete?(resource: R, cloud: CloudReader): R;
  /** What is wrong with it. The cloud may hold the resource itself, under its id. */
  check?(resource: R, cloud: CloudReader): Iterable<Fault>;
}

/** What a kind adds to another's resources, such as a port's `security_groups`. It applies once all kinds are resolved. */
export interface Extension<R extends Resource = Resource> extends FieldRules<R> {
  fields?(): z.ZodRawShape;
  /** A mapping of the resource in which Neutron has these fields. What is written there comes first. */
  within?: string;
  /** The agent extension that carries these fields out, where it is not the kind's. */
  agentExtension?: string;
  /** `written` has the resource's fields as a file or the stored model gave them. */
  complete?(resource: R, cloud: CloudReader, written?: Readonly<Record<string, unknown>>): R;
}

/** The entry points that other plugins load on demand. Each host plugin adds its own member. */
// biome-ignore lint/suspicious/noEmptyInterface: it is filled by declaration merging
export interface KindAdapters {}

export interface ResourceKind<R extends Resource = Resource> extends FieldRules<R>, KindAdapters {
  collection: Collection;
  /** Its key in a body of one, and the `kind` of the changes to it. */
  singular: string;
  /** The keys of its list and of one in Neutron's bodies, where they differ. */
  bodyKeys?: readonly [plural: string, singular: string];
  /** The file's fields, from `field.mapping`. */
  schema(): z.ZodObject;
  /** It may also be written in its parent, as the list `as`. `by` is its reference to that parent. */
  nested?: { by: string; as: string };
  /** What makes one without a name or an id the same in every run. */
  seed?(resource: R): string;
  /** What messages and diffs call one without a name. */
  title?(resource: R): string;
  extensions?: { readonly [C in Collection]?: Extension<ResourceOf[C]> };
  /** What an edit of the cloud file does that needs `--yes`. */
  risks?(before: CloudIndex, after: CloudIndex, drafts: Drafts): Risk[];
  /** What any edit does that its author should hear of. */
  warnings?(before: CloudIndex, after: CloudIndex, drafts: Drafts): string[];
  /** Its name in `agent.extensions`, where one of Neutron's agent extensions carries it out. */
  agentExtension?: string;
  /** Its commands, and with them its Ansible module. */
  view?: KindView<R>;
}
