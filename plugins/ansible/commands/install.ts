import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { Args, Flags } from "@oclif/core";
import { BaseCommand, changeFlags, changesAsJson, plural } from "nucleon/internal";
import { COLLECTION } from "../modules.ts";

const ansibleHome = (): string => process.env.ANSIBLE_HOME || join(homedir(), ".ansible");

/** Where Ansible looks first, by its variable for that search path. */
const firstOf = (variable: string, fallback: string): string =>
  process.env[variable]?.split(":")[0]?.replace(/^~(?=\/|$)/, homedir) || join(ansibleHome(), fallback);

export class Install extends BaseCommand {
  static override summary = `Write the Ansible collection ${COLLECTION}, on the machine that runs playbooks.`;
  static override description =
    "Without DIR, it goes where Ansible looks by default, and this binary is linked there as the module `nucleon`. Run it again after an upgrade.";
  static override examples = [
    "<%= config.bin %> <%= command.id %>",
    "<%= config.bin %> <%= command.id %> ./collections --library ./library",
  ];
  static override args = {
    dir: Args.string({ description: "A collections path; by default ~/.ansible/collections.", ignoreStdin: true }),
  };
  static override flags = {
    library: Flags.string({ summary: "Link this binary into a folder of modules.", helpValue: "DIR" }),
    check: changeFlags.check,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Install);
    const { install } = await import("../collection/install.ts");
    const base = resolve(args.dir ?? firstOf("ANSIBLE_COLLECTIONS_PATH", "collections"));
    const path = join(base.replace(/\/ansible_collections$/, ""), "ansible_collections", ...COLLECTION.split("."));
    const modules = flags.library ?? (args.dir ? undefined : firstOf("ANSIBLE_LIBRARY", "plugins/modules"));
    const library = modules && resolve(modules);
    const changes = await install(this.config, { path, library, check: flags.check });
    const changed = changes.length > 0;
    this.show({ changed, changes: changesAsJson(changes, false), warnings: [], path, library }, () =>
      [
        changed
          ? `${flags.check ? "Would change" : "Changed"} ${plural(changes.length, "file")}.`
          : "Nothing to change.",
        `Collection ${COLLECTION}: ${path}`,
        ...(library ? [`Binary module: ${join(library, "nucleon")}`] : []),
        `See \`ansible-doc -l ${COLLECTION}\`.`,
      ].join("\n"),
    );
  }
}
