// Lenient parsers for the fields of what a server sends.
import { field as f } from "nucleon/internal";
import * as z from "zod";

export const CONTROL = /[\p{Cc}\u2028\u2029]/gu;

/** Absent and null both mean the fallback. */
export const or = <T, const F>(schema: z.ZodType<T, unknown>, fallback: F) =>
  schema.nullish().transform((value) => value ?? fallback);

export const listOf = <T>(item: z.ZodType<T, unknown>) => or(z.array(item), []).transform((list): T[] => [...list]);

/** A list in which one entry that cannot be read spoils no other. */
export const readable = <T>(item: z.ZodType<T, unknown>) =>
  listOf(item.optional().catch(undefined)).transform((list) => ({
    items: list.filter((entry): entry is T => entry !== undefined),
    isComplete: !list.includes(undefined),
  }));

/** Free text from a project, without control characters and cut to 255. */
export const label = or(z.string(), "").transform((text) => text.replace(CONTROL, " ").slice(0, 255));

export const identity = { id: f.id, name: label, project_id: label };
