// The `yaml` library keeps positions and comments, at many times the cost. It serves messages and `pin`, and decides nothing.
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, parseAllDocuments, type Tags } from "yaml";
import { once } from "../util/collections.ts";
import type { Path } from "./drafts.ts";

/** Only a number that is spelled as it would be printed is one. So the name 007, or the secret 1e5, stays as it was written. */
export const PLAIN_NUMBER = /^(0|-?[1-9]\d{0,14})$/;

const withPlainNumbers = (tags: Tags): Tags =>
  tags.flatMap((tag) => {
    if (typeof tag === "string" || tag.collection || !/:(int|float)$/.test(tag.tag)) return tag;
    return tag.tag.endsWith(":int") && !tag.format ? { ...tag, test: PLAIN_NUMBER } : [];
  });

export const YAML_OPTIONS = {
  schema: "core",
  merge: true,
  customTags: withPlainNumbers,
  uniqueKeys: false,
  prettyErrors: false,
  logLevel: "error",
} as const;

/** The offset of the field at `path`, or of the nearest thing around it that exists. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const part of [...path, undefined]) {
    if (isNode(node)) offset = node.range?.[0] ?? offset;
    if (isAlias(node)) node = node.resolve(document);
    if (isSeq(node) && typeof part === "number") node = node.items[part];
    else if (isMap(node)) node = node.items.find(({ key }) => isScalar(key) && String(key.value) === part)?.value;
    else break;
  }
  return offset;
}

/** Finds a field in the text, by the index of its document and its path. */
export function offsetFinder(text: string): (index: number, path: Path) => number {
  const documents: Document[] = parseAllDocuments(text, YAML_OPTIONS);
  return (index, path) => (documents[index] ? offsetOf(documents[index], path) : 0);
}

/** Turns an offset into `file:line:column`. */
export function positionFinder(text: string, file: string): (offset: number) => string {
  const lineStarts = once(() => {
    const starts = [0];
    for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
    return starts;
  });
  return (offset) => {
    const line = lineStarts().findLastIndex((start) => start <= offset);
    return `${file}:${line + 1}:${offset - (lineStarts()[line] ?? 0) + 1}`;
  };
}
