import type * as z from "zod";
import type { Problems } from "../errors.ts";
import { didYouMean, quote } from "../util/text.ts";
import type { ResourceKind } from "./kind.ts";
import { extensionsOf, kindOf, labelOf, nestedIn, perCollection } from "./registry.ts";
import {
  type AgentMode,
  type Cloud,
  type Collection,
  isAutoAddressed,
  type Port,
  type Resource,
  type ResourceOf,
  type Source,
} from "./resources.ts";
import { fieldsOf, list } from "./schema/fields.ts";
import { withoutLaterFields } from "./schema/saved-bodies.ts";
import * as topology from "./schema/topology.ts";
import { withoutImpliedAddresses } from "./slaac.ts";

const BUILDERS = {
  hosts: topology.hostSchema,
  networks: topology.networkSchema,
  segments: topology.segmentSchema,
  subnets: topology.subnetSchema,
  ports: topology.portSchema,
  routers: topology.routerSchema,
  floatingips: topology.floatingIpSchema,
};

type CoreCollection = keyof typeof BUILDERS;

/** The core's own fields. Each schema is built on first use, since building them all takes longer than most commands do. */
export const SCHEMAS = Object.defineProperties(
  {} as { readonly [C in CoreCollection]: ReturnType<(typeof BUILDERS)[C]> },
  Object.fromEntries(Object.entries(BUILDERS).map(([name, get]) => [name, { get, enumerable: true }])),
);

const extended = new WeakMap<ResourceKind, z.ZodObject>();

/** A collection's fields in a file: its kind's, those that other kinds add, and the lists that may be nested in it. */
export function schemaOf(collection: Collection): z.ZodObject {
  const kind = kindOf(collection);
  let schema = extended.get(kind);
  if (schema) return schema;
  const added = [
    ...extensionsOf(collection).flatMap(({ fields }) => Object.entries(fields?.() ?? {})),
    ...nestedIn(collection).map((child) => [child.nested.as, list(schemaOf(child.collection)).optional()] as const),
  ];
  schema = added.length > 0 ? kind.schema().safeExtend(Object.fromEntries(added) as never) : kind.schema();
  extended.set(kind, schema);
  return schema;
}

type Common = { id?: string; name: string; description?: string; project_id?: string; tenant_id?: string };

/** A resource as it was written: names may stand for ids, and what can be derived may be missing. */
export type DraftOf<C extends Collection> = C extends "hosts"
  ? z.output<typeof SCHEMAS.hosts> & { id?: string; agent_mode?: AgentMode }
  : C extends CoreCollection
    ? z.output<(typeof SCHEMAS)[C]> & Partial<Omit<ResourceOf[C], keyof z.output<(typeof SCHEMAS)[C]>>>
    : Common & Partial<Omit<ResourceOf[C], keyof Common>>;

export type Path = readonly (string | number)[];

/** Says where a field of one resource was written. */
export type Locator = (path: Path) => string;

export interface Entry<C extends Collection> {
  draft: DraftOf<C>;
  source: Source;
  at: Locator;
  /** The ids of stored resources that this one takes over. */
  replaces?: string[];
}

export type Drafts = { [C in Collection]: Entry<C>[] };

export const formatPath = (path: Path): string =>
  path.map((part, index) => (typeof part === "number" ? `[${part}]` : index === 0 ? part : `.${part}`)).join("");

/** Checks one value against a schema, and reports each issue at its place. */
export function parseWith<T>(schema: z.ZodType<T>, input: unknown, at: Locator, problems: Problems): T | undefined {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const { body, dropped } = withoutLaterFields(input, result.error.issues);
  for (const key of dropped) problems.warn(`the unknown field ${quote(key)} is left out, since it is empty`);
  if (dropped.length > 0) return parseWith(schema, body, at, problems);
  for (const issue of result.error.issues) {
    const path = issue.path as Path;
    if (issue.code === "unrecognized_keys") {
      const { offered, ignored } = fieldsOf(issue);
      for (const key of issue.keys) {
        problems.add(
          () => at([...path, key]),
          `unknown field ${quote(key)}`,
          didYouMean(key, offered) ?? didYouMean(key, ignored) ?? `The fields are: ${offered.join(", ")}.`,
        );
      }
    } else if (issue.code === "invalid_type" && issue.expected === "nonoptional") {
      problems.add(() => at(path), "is required");
    } else {
      problems.add(() => at(path), issue.message, issue.code === "custom" ? issue.params?.hint : undefined);
    }
  }
  return undefined;
}

export const storedLocator =
  (collection: Collection, resource: Resource): Locator =>
  (path) =>
    `${labelOf(collection, resource)} ${formatPath(path)}`.trim();

/** What was declared of a stored cloud, to be resolved again beside an edit. A resource is a valid draft of itself. */
export function draftsOf(
  cloud: Cloud,
  keep: (resource: Resource, collection: Collection) => boolean = () => true,
): Drafts {
  const automatic = Map.groupBy(cloud.subnets.filter(isAutoAddressed), ({ network_id }) => network_id);
  const declared = (resource: Resource, collection: Collection): Resource =>
    collection === "ports"
      ? withoutImpliedAddresses(resource as Port, automatic.get((resource as Port).network_id) ?? [])
      : resource;
  return perCollection<Drafts>((collection) =>
    (cloud[collection] as Resource[])
      .filter((resource) => keep(resource, collection) && !("derived" in resource))
      .map((resource) => ({
        draft: declared(resource, collection),
        source: resource.source,
        at: storedLocator(collection, resource),
      })),
  );
}
