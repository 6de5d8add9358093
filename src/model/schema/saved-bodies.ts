// Each release of Neutron adds fields to its bodies. One that nucleon has never heard of does no harm while it is empty.
import type * as z from "zod";
import { isRecord } from "../../util/collections.ts";
import { nearest } from "../../util/text.ts";
import { asksForNothing, fieldsOf } from "./fields.ts";

/** Only a server writes these. A key that a person typed is never waved through. */
const isSavedBody = (input: unknown): boolean =>
  isRecord(input) && "id" in input && ["status", "created_at", "revision_number"].some((field) => field in input);

/** A copy of a saved body without its unknown fields that are empty and resemble no known one, and their names. */
export function withoutLaterFields(
  input: unknown,
  issues: readonly z.core.$ZodIssue[],
): { body: unknown; dropped: string[] } {
  if (!isSavedBody(input)) return { body: input, dropped: [] };
  const body = structuredClone(input);
  const dropped: string[] = [];
  for (const issue of issues) {
    if (issue.code !== "unrecognized_keys") continue;
    const holder = issue.path.reduce((value, part) => (value as Record<PropertyKey, unknown>)[part], body);
    const known = Object.values(fieldsOf(issue)).flat();
    for (const key of issue.keys) {
      if (!isRecord(holder) || !asksForNothing(holder[key]) || nearest(key, known)) continue;
      delete holder[key];
      dropped.push(key);
    }
  }
  return { body, dropped };
}
