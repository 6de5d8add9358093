import { isUtf8 } from "node:buffer";
import {
  chmodSync,
  chownSync,
  closeSync,
  fstatSync,
  fsyncSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
  writevSync,
} from "node:fs";
import { dirname } from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { errnoOf, invalidInput, messageOf, NucleonError } from "../errors.ts";

export const MAX_INPUT_BYTES = 64 * 1024 * 1024;

const CHUNK_BYTES = 1 << 16;

export const inputName = (path: string): string => (path === "-" ? "(standard input)" : path);

function readBounded(fd: number, name: string): Buffer {
  const tooLarge = (): NucleonError =>
    invalidInput(name, `is larger than the limit of ${MAX_INPUT_BYTES >> 20} MB`, "Check that this is the right file.");
  const { size } = fstatSync(fd);
  if (size > MAX_INPUT_BYTES) throw tooLarge();
  const chunks: Buffer[] = [];
  let buffer = Buffer.allocUnsafe(size + CHUNK_BYTES);
  for (let total = 0; total <= MAX_INPUT_BYTES; ) {
    try {
      if (buffer.length === 0) buffer = Buffer.allocUnsafe(CHUNK_BYTES);
      const count = readSync(fd, buffer);
      if (count === 0) return chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      chunks.push(buffer.subarray(0, count));
      buffer = buffer.subarray(count);
      total += count;
    } catch (error) {
      // A parent may hand us a pipe in non-blocking mode.
      if (errnoOf(error) !== "EAGAIN") throw error;
      Bun.sleepSync(5);
    }
  }
  throw tooLarge();
}

function decode(bytes: Buffer, name: string): string {
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, "\n");
  // Look for U+FFFD, which marks invalid UTF-8. In a name or a secret it would go unnoticed.
  const bad = text.indexOf("\ufffd");
  if (bad < 0 || isUtf8(bytes)) return text;
  throw invalidInput(
    `${name}:${text.slice(0, bad).split("\n").length}`,
    "is not UTF-8 text",
    "Save the file as UTF-8.",
  );
}

const READ_FAILURES: Record<string, string> = {
  ENOENT: "no such file",
  EISDIR: "is a folder, not a file",
  EACCES: "permission denied",
};

/** A file that a user wrote, or `-` for standard input, as text with no byte order mark and Unix line ends. */
export function readInput(path: string): string {
  const name = inputName(path);
  let fd: number | undefined;
  try {
    fd = path === "-" ? 0 : openSync(path, "r");
    return decode(readBounded(fd, name), name);
  } catch (error) {
    if (error instanceof NucleonError) throw error;
    throw invalidInput(
      name,
      READ_FAILURES[errnoOf(error) ?? ""] ?? messageOf(error),
      "Check the path and its permissions.",
    );
  } finally {
    if (fd) closeSync(fd);
  }
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENOTDIR"].includes(errnoOf(error) ?? "")) return undefined;
    throw error;
  }
}

function flush(path: string): void {
  const fd = openSync(path, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** The most buffers that one `writev` takes. */
const IOV_MAX = 1024;

function create(path: string, pieces: readonly (string | Uint8Array)[], mode: number): void {
  const fd = openSync(path, "wx", mode);
  try {
    for (let start = 0; start < pieces.length; start += IOV_MAX) {
      const batch = pieces
        .slice(start, start + IOV_MAX)
        .map((one) => (typeof one === "string" ? Buffer.from(one) : one));
      const written = writevSync(fd, batch);
      // A disk that fills up takes a part without complaint. The rest brings out the error.
      if (written < batch.reduce((sum, { length }) => sum + length, 0))
        writeFileSync(fd, Buffer.concat(batch).subarray(written));
    }
  } finally {
    closeSync(fd);
  }
}

/**
 * Writes a temporary file and renames it, so that a reader never sees a part. `durable` adds fsync, against power loss.
 */
export function writeAtomically(
  path: string,
  content: string | Uint8Array | readonly (string | Uint8Array)[],
  {
    mode = 0o644,
    durable = false,
    owner,
  }: { mode?: number; durable?: boolean; owner?: { uid: number; gid: number } } = {},
): void {
  const draft = `${path}.new`;
  try {
    rmSync(draft, { force: true });
    create(draft, [content].flat(), mode);
    if (owner && process.geteuid?.() === 0) chownSync(draft, owner.uid, owner.gid);
    chmodSync(draft, mode);
    if (durable) flush(draft);
    renameSync(draft, path);
    if (durable) flush(dirname(path));
  } catch (error) {
    if (errnoOf(error) === "ENOSPC") rmSync(draft, { force: true });
    throw error;
  }
}

/** A file's inode, size and ctime, which change when it is written, replaced or removed. */
export function versionOf(path: string): string {
  try {
    const { ino, size, ctimeNs } = statSync(path, { bigint: true });
    return `${ino}/${size}/${ctimeNs}`;
  } catch (error) {
    return String(errnoOf(error));
  }
}
