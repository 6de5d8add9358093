// The `openstack` client's clouds.yaml, which may hold the only copy of any token in it.
import { mkdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { dirname } from "node:path";
import {
  invalidInput,
  isRecord,
  messageOf,
  Problems,
  parseDocuments,
  quote,
  readInput,
  writeAtomically,
} from "nucleon/internal";
import { isMap, parseDocument } from "yaml";

const MODE = 0o600;

export interface CloudEntry {
  name: string;
  endpoint?: unknown;
  token?: unknown;
}

export class CloudsFile {
  readonly entries: readonly CloudEntry[];
  private readonly text: string;
  private readonly stats: Stats | undefined;

  constructor(readonly path: string) {
    this.stats = this.attempt(() => statSync(path, { throwIfNoEntry: false }));
    if (path === "-" || this.stats?.isFile() === false)
      throw invalidInput(path, "is not a regular file", "Without --write, the token is printed.");
    this.text = this.stats ? readInput(path) : "";
    const problems = new Problems();
    const documents = parseDocuments(this.text, path, problems) ?? [];
    problems.throwIfAny();
    const data = documents[0]?.data ?? {};
    const clouds = isRecord(data) ? (data.clouds ?? {}) : undefined;
    if (documents.length > 1 || !isRecord(clouds))
      throw invalidInput(path, "is not a clouds.yaml, and was left as it is", "Name another file.");
    this.entries = Object.entries(clouds).map(([name, cloud]) => {
      const { endpoint, token } = isRecord(cloud) && isRecord(cloud.auth) ? cloud.auth : ({} as CloudEntry);
      return { name, endpoint, token };
    });
  }

  /** Whether `put` would change nothing. */
  has({ name, endpoint, token }: CloudEntry): boolean {
    const found = this.entries.find((entry) => entry.name === name);
    return found?.token === token && found?.endpoint === endpoint && ((this.stats?.mode ?? 0) & 0o777) === MODE;
  }

  /** Other clouds, the entry's other keys and comments stay, and so do the file's owner and a link to it. */
  put({ name, endpoint, token }: CloudEntry): void {
    const document = parseDocument(this.text, { merge: true });
    for (const path of [[], ["clouds"], ["clouds", name], ["clouds", name, "auth"]]) {
      const node = document.getIn(path, true);
      // A change behind an anchor would reach every cloud that refers to it.
      if (isMap(node) && !(node.anchor && path.length > 1)) continue;
      if ((path.length === 0 ? document.toJS() : document.getIn(path)) != null)
        throw invalidInput(this.path, `the cloud ${quote(name)} shares its text with another`, "Give another --cloud.");
      if (path.length === 0) document.contents = document.createNode({}) as never;
      else document.setIn(path, document.createNode({}));
    }
    document.setIn(["clouds", name, "auth_type"], "admin_token");
    document.setIn(["clouds", name, "auth", "endpoint"], endpoint);
    document.setIn(["clouds", name, "auth", "token"], token);
    // For openstacksdk 4.4, as in `cloudsOf`.
    document.setIn(["clouds", name, "token"], token);
    const text = this.path.endsWith(".json")
      ? `${JSON.stringify(document, null, 2)}\n`
      : document.toString({ lineWidth: 0 });
    this.attempt(() => {
      mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
      const target = this.stats ? realpathSync(this.path) : this.path;
      writeAtomically(target, text, { mode: MODE, durable: true, owner: this.stats });
    });
  }

  private attempt<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      const hint = "Name a file in a folder that you may write to. No token was changed.";
      throw invalidInput(this.path, `cannot be written: ${messageOf(error)}`, hint);
    }
  }
}
