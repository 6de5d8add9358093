import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from "yaml";
import { messageOf, type Problems } from "../errors.ts";
import { formatPath, type Locator, type Path } from "./drafts.ts";

/** One YAML or JSON document: its data, and the way back from a field to its line. */
export interface InputDocument {
  data: unknown;
  at: Locator;
}

export const YAML_OPTIONS = { merge: true, prettyErrors: false, logLevel: "error" } as const;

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

/** The documents of a file. Undefined when its syntax is broken, which has then been reported. */
export function parseDocuments(text: string, file: string, problems: Problems): InputDocument[] | undefined {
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
