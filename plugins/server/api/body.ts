import { messageOf } from "nucleon/internal";
import { malformed } from "./errors.ts";

const MOST_DEPTH = 32;

/** Refuses NULs and lone surrogates, which no database stores as sent, and deep nesting. */
export function requireStorable(value: unknown, where: string, depth = 0): void {
  if (typeof value === "string" && (value.includes("\0") || !value.isWellFormed()))
    throw malformed(`${where} has a NUL character or broken Unicode.`);
  if (typeof value !== "object" || value === null) return;
  if (depth > MOST_DEPTH) throw malformed(`${where} is nested more than ${MOST_DEPTH} levels deep.`);
  for (const part of Object.entries(value).flat()) requireStorable(part, where, depth + 1);
}

/** Undefined for an empty body. */
export function parseBody(bytes: ArrayBuffer): unknown {
  if (bytes.byteLength === 0) return undefined;
  let body: unknown;
  try {
    body = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch (error) {
    throw malformed(
      error instanceof SyntaxError ? `The body is not JSON: ${messageOf(error)}.` : "The body is not UTF-8 text.",
    );
  }
  requireStorable(body, "The body");
  return body;
}
