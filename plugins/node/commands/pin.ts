import { realpathSync, statSync } from "node:fs";
import { Args } from "@oclif/core";
import {
  type Change,
  type Cloud,
  type CloudFile,
  change,
  changeFlags,
  changesAsJson,
  cloudFileOf,
  describeChanges,
  invalidInput,
  type Model,
  ModelEdit,
  NodeCommand,
  Problems,
  parseDocuments,
  printWarning,
  type ResolveOptions,
  readCloudFiles,
  readInput,
  resolveCloud,
  same,
  writeAtomically,
  YAML_OPTIONS,
} from "nucleon/internal";
import { type Document, parseAllDocuments } from "yaml";
import { dataOf, pinServicePorts, pinValues } from "../pinning.ts";

const isJson = (path: string, text: string): boolean => path.endsWith(".json") || /^\s*\{\s*"/.test(text);

const textOf = (documents: readonly Document[], asJson: boolean): string =>
  documents
    .map((document) =>
      asJson
        ? `${JSON.stringify(dataOf(document), null, 2)}\n`
        : document.toString({ lineWidth: 0, flowCollectionPadding: false }),
    )
    .join("");

/** A file as documents that keep its comments. One that would mean something else once written back is refused. */
function openForEditing(path: string) {
  const text = readInput(path);
  const documents: Document[] = parseAllDocuments(text, YAML_OPTIONS);
  const meaningOf = (yaml: string): unknown => parseDocuments(yaml, path, new Problems())?.map(({ data }) => data);
  const fault = documents.flatMap(({ errors }) => errors)[0];
  const unpinned = fault ? "" : textOf(documents, isJson(path, text));
  if (!same(meaningOf(unpinned), meaningOf(text)))
    throw invalidInput(
      fault ? `${path}:${text.slice(0, fault.pos[0]).split("\n").length}` : path,
      `cannot be rewritten as it is laid out${fault ? `: ${fault.message}` : ""}`,
      "Indent what stands inside brackets or quotes deeper than its key.",
    );
  return { path, text, documents, unpinned };
}

export class Pin extends NodeCommand {
  static override summary = "Write the ids, MACs and addresses that were derived into a cloud file.";
  static override description =
    "Addresses that are in use on this node are the ones written, so that no later edit can move them. Comments stay.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> cloud.yaml",
    "<%= config.bin %> <%= command.id %> cloud.yaml --check --diff",
  ];
  static override strict = false;
  static override args = {
    file: Args.string({ description: "The cloud's files.", required: true, ignoreStdin: true }),
  };
  static override flags = { check: changeFlags.check, diff: changeFlags.diff };

  private resolve(file: CloudFile, stored: Model, onMove: ResolveOptions["onMove"], problems: Problems): Cloud {
    const { drafts, config, host } = new ModelEdit(
      stored,
      { config: this.configInput(), file },
      this.engine.options,
      problems,
    );
    const { cloud } = resolveCloud(drafts, {
      config,
      host,
      problems,
      previous: stored.cloud,
      onMove,
      rejected: file.rejected,
    });
    problems.throwIfAny();
    return cloud;
  }

  async run(): Promise<void> {
    const { argv: paths, flags } = await this.input(Pin);
    if (paths.includes("-")) throw invalidInput("pin", "standard input cannot be written to", "Name a file.");
    const problems = new Problems();
    const stored = await this.stored(({ model }) => model);
    const inUse = this.resolve(readCloudFiles(paths, problems), stored, "keep", problems);

    const files = paths.map(openForEditing);
    const documents = files.flatMap((file) => file.documents).filter((document) => dataOf(document) !== null);
    pinValues(documents, inUse, (message) => problems.warn(message));
    const pinned = cloudFileOf(
      documents.map((document) => ({ data: dataOf(document), at: () => "the pinned file" })),
      problems,
    );
    pinServicePorts(documents.at(-1) as Document, inUse, this.resolve(pinned, stored, "allow", problems));

    const changes = files.flatMap(({ path, text, documents, unpinned }): Change[] => {
      const after = textOf(documents, isJson(path, text));
      return after === unpinned ? [] : [change("file", path, text, after)];
    });
    for (const { id, after = "" } of flags.check ? [] : changes)
      writeAtomically(realpathSync(id), after, {
        mode: statSync(id).mode & 0o7777,
        owner: statSync(id),
        durable: true,
      });
    const { warnings } = problems;
    if (!flags.json) for (const warning of warnings) printWarning(warning);
    this.show({ changed: changes.length > 0, changes: changesAsJson(changes, flags.diff), warnings }, () =>
      changes.length > 0 ? describeChanges(changes, flags.diff) : "Nothing is left to pin.",
    );
  }
}
