// js-yaml alone decides what a file means. Version 5 refuses a closing bracket under its key, which people write.
/// <reference path="./js-yaml.d.ts" />
import { FAILSAFE_SCHEMA, type LoadOptions, loadAll, type State, Type, types, YAMLException } from "js-yaml";
import type { Problems } from "../errors.ts";
import { once } from "../util/collections.ts";
import { MAX_INPUT_BYTES } from "../util/files.ts";
import { quote } from "../util/text.ts";
import { formatPath, type Locator } from "./drafts.ts";
import { offsetFinder, PLAIN_NUMBER, positionFinder } from "./yaml-positions.ts";

/** One YAML or JSON document: its data, and the way back from a field to its line. */
export interface InputDocument {
  data: unknown;
  at: Locator;
}

const MAX_DEPTH = 64;
/** With aliases written out. A file of 20,000 ports has 200,000. */
const MAX_VALUES = 5_000_000;

const TOO_DEEP = `is nested deeper than the limit of ${MAX_DEPTH} levels`;
const TOO_LARGE = `is larger than the limit of ${MAX_VALUES / 1e6} million values or ${MAX_INPUT_BYTES >> 20} MB, with its aliases written out`;
const LIMIT_HINT = "Check that this is the right file, and that no alias stands inside its own anchor.";
const TAG_HINT = "Put a value that starts with ! in quotes.";

/** Text from a web page has these where YAML needs a space, and the eye cannot tell. Only messages look for them. */
const STRAY_SPACE = /[\u00a0\u202f](?<=(?:^ {0,64}-?|:).)/m;

const lineAt = (text: string, offset: number): string =>
  text.slice(text.lastIndexOf("\n", offset) + 1, text.indexOf("\n", offset) + 1 || undefined);

/** YAML 1.2's core schema and merge keys, except that only a plain number is a number. */
const schema = FAILSAFE_SCHEMA.extend({
  implicit: [
    types.null,
    types.bool,
    types.merge,
    new Type("tag:yaml.org,2002:int", {
      kind: "scalar",
      resolve: (text: string) => PLAIN_NUMBER.test(text),
      construct: Number,
    }),
  ],
});

/** To YAML, the `!` of the rule `! -s 10.0.0.0/8` is a tag. Dropping it would turn the rule round. */
function refuseBareTag(event: string, state: State): void {
  if (event === "close" && state.tag === "!")
    throw Object.assign(new YAMLException("unknown tag !"), { mark: { position: state.position } });
}

const OPTIONS: LoadOptions = {
  schema,
  maxDepth: MAX_DEPTH + 2,
  maxTotalMergeKeys: MAX_VALUES,
};

/** The limit that the documents pass, if any. The parser shares what an alias names, so only a walk shows its size. */
function passedLimit(documents: readonly unknown[]): string | undefined {
  let [values, characters] = [0, 0];
  const walk = (value: unknown, depth: number): string | undefined => {
    if (typeof value === "string") characters += value.length;
    if (++values > MAX_VALUES || characters > MAX_INPUT_BYTES) return TOO_LARGE;
    if (typeof value !== "object" || value === null) return undefined;
    if (depth > MAX_DEPTH) return TOO_DEEP;
    for (const item of Array.isArray(value) ? value : Object.values(value)) {
      const limit = walk(item, depth + 1);
      if (limit) return limit;
    }
    return undefined;
  };
  return walk(documents, 0);
}

/** The parser's complaint in plain words. `rest` is the text from the fault on. */
function explain(reason: string, rest: string): [message: string, hint: string] {
  if (reason.includes("maxDepth")) return [TOO_DEEP, LIMIT_HINT];
  if (reason.includes("maxTotalMergeKeys")) return [TOO_LARGE, LIMIT_HINT];
  if (reason.startsWith("unknown tag")) return [reason, TAG_HINT];
  if (reason === "duplicated mapping key")
    return [`duplicate key ${quote(/[\w:.-]*\w/.exec(rest)?.[0] ?? "")}`, "Keep one of the two, or join their values."];
  return [reason, "This is not valid YAML or JSON. Check the indentation, brackets and quotes at or above this line."];
}

/** The documents of a file. Undefined when it cannot be read whole, which has then been reported. */
export function parseDocuments(text: string, file: string, problems: Problems): InputDocument[] | undefined {
  const position = positionFinder(text, file);
  let documents: unknown[];
  try {
    documents = loadAll(text, null, text.includes("!") ? { ...OPTIONS, listener: refuseBareTag } : OPTIONS);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const offset = Math.min(error.mark?.position ?? 0, text.trimEnd().length);
    const space = text.search(STRAY_SPACE);
    if (space >= 0) problems.add(position(space), "has a no-break space", "Replace it with a plain space.");
    problems.add(position(offset), ...explain(error.reason, text.slice(offset, offset + 200)));
    return undefined;
  }
  const limit = passedLimit(documents);
  if (limit) {
    problems.add(file, limit, LIMIT_HINT);
    return undefined;
  }
  const offsets = once(() => offsetFinder(text));
  return documents.map((data, index) => ({
    data,
    at: (path) => {
      const offset = offsets()(index, path);
      const place = `${position(offset)} ${formatPath(path)}`.trim();
      return STRAY_SPACE.test(lineAt(text, offset)) ? `${place} (the line has a no-break space)` : place;
    },
  }));
}
