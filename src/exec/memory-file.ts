import { closeSync, fstatSync, readSync, writeSync } from "node:fs";
import { checked, libc } from "./libc.ts";

const NAME = Buffer.from("nucleon\0");
const CLOSE_ON_EXEC = 1;

/**
 * A memfd for a child's input or output. A pipe would end early if nucleon were killed, and the child would then act on
 * half of its input: half a bundle of flows, or an address with its prefix length cut short.
 */
export class MemoryFile {
  readonly fd = checked("memfd_create", libc().memfd_create(NAME, CLOSE_ON_EXEC));

  constructor(text = "") {
    const bytes = Buffer.from(text);
    for (let at = 0; at < bytes.length; ) at += writeSync(this.fd, bytes, at, bytes.length - at, at);
  }

  text(): string {
    const bytes = Buffer.allocUnsafe(fstatSync(this.fd).size);
    return bytes.toString("utf8", 0, readSync(this.fd, bytes, 0, bytes.length, 0));
  }

  [Symbol.dispose](): void {
    closeSync(this.fd);
  }
}
