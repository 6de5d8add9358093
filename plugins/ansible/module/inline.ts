import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Document, Values } from "./values.ts";

/** Lends `use` the values with `content` as a private file, and a way to take that file's name out of a message. */
export async function withContentAsFile<T>(
  values: Values,
  use: (values: Values, reword: (text: string) => string) => Promise<T>,
): Promise<T> {
  const content = values.content as Document | undefined;
  if (!content) return use(values, (text) => text);
  const folder = mkdtempSync(join(tmpdir(), "nucleon-"));
  const file = join(folder, "content");
  const place = new RegExp(RegExp.escape(file) + (content.wasText ? "" : "(:\\d+)*"), "g");
  try {
    writeFileSync(file, content.text);
    return await use({ ...values, file }, (text) => text.replace(place, "content"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
