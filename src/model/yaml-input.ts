import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  type Tags,
} from "yaml";
import { messageOf, type Problems } from "../errors.ts";
import { isRecord } from "../util/collections.ts";
import { formatPath, type Locator, type Path } from "./drafts.ts";

/** One YAML or JSON document: its data, and the way back from a field to its line. */
export interface InputDocument {
  data: unknown;
  at: Locator;
}

/** Only a number that is spelled as it would be printed is one. So the name 007, or the secret 1e5, stays as it was written. */
const PLAIN_NUMBER = /^(0|-?[1-9]\d{0,14})$/;
const withPlainNumbers = (tags: Tags): Tags =>
  tags.flatMap((tag) => {
    if (typeof tag === "string" || tag.collection || !/:(int|float)$/.test(tag.tag)) return tag;
    return tag.tag.endsWith(":int") && !tag.format ? { ...tag, test: PLAIN_NUMBER } : [];
  });

export const YAML_OPTIONS = {
  merge: true,
  customTags: withPlainNumbers,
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

function parseWithPositions(text: string, file: string, problems: Problems): InputDocument[] | undefined {
  const lineCounter = new LineCounter();
  const position = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  try {
    const documents = parseAllDocuments(text, { ...YAML_OPTIONS, lineCounter });
    const errors = documents.flatMap((document) => document.errors);
    // Later errors are mostly echoes of the first.
    for (const { pos, message } of errors.slice(0, 3)) {
      problems.add(
        position(pos[0]),
        message,
        "This is not valid YAML or JSON. Check the indentation and quotes near this line.",
      );
    }
    if (errors.length > 0) return undefined;
    return documents.map((document) => ({
      data: document.toJS({ maxAliasCount: 100_000 }),
      at: (path) => `${position(offsetOf(document, path))} ${formatPath(path)}`.trim(),
    }));
  } catch (error) {
    problems.add(file, messageOf(error), "This is not valid YAML or JSON.");
    return undefined;
  }
}

/** Below this, the library takes no time worth saving. */
const LARGE_FILE = 64 * 1024;
/** Anchors, aliases, merges, tags, block scalars, directives, explicit keys and further documents. */
const BEYOND_PLAIN = /(^|[\s[{,])[&*!|>%?]|<<|\n(---|\.\.\.)/;
/** What the runtime's parser would take for a number. */
const NUMBER =
  /(?:^|[\s[{,]|["']:)([-+]?(?:0[xo][\da-f]+|\.inf|\.nan|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))(?=[ \t]*(?:[,\]}#\n]|:\s|$))/gi;
const KEY_END = /:(?=\s|$)|["']:/g;

function countKeys(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  const items = Object.values(value);
  return items.reduce((sum: number, item) => sum + countKeys(item), Array.isArray(value) ? 0 : items.length);
}

/**
 * The runtime's own parser is sixty times as fast as the library, but tells no positions and lets a key stand twice.
 * So it serves only for plain mappings, lists and scalars, and only if every key of the text is in the result.
 */
export function parsePlain(text: string): unknown {
  const content = text.replace(/^ *#.*\n/gm, "");
  if (BEYOND_PLAIN.test(content)) return undefined;
  for (const [, number = ""] of content.matchAll(NUMBER)) if (!PLAIN_NUMBER.test(number)) return undefined;
  try {
    const data = Bun.YAML.parse(text);
    return isRecord(data) && countKeys(data) === content.match(KEY_END)?.length ? data : undefined;
  } catch {
    return undefined;
  }
}

/** The documents of a file. Undefined when its syntax is broken, which has then been reported. */
export function parseDocuments(text: string, file: string, problems: Problems): InputDocument[] | undefined {
  const data = text.length < LARGE_FILE ? undefined : parsePlain(text);
  if (data === undefined) return parseWithPositions(text, file, problems);
  let positioned: InputDocument[] | undefined;
  const at: Locator = (path) => {
    positioned ??= parseWithPositions(text, file, problems) ?? [];
    return positioned[0]?.at(path) ?? `${file} ${formatPath(path)}`.trim();
  };
  return [{ data, at }];
}
