import { Args } from "@oclif/core";
import { BaseCommand, invalidInput, isRecord, printJson, readInput } from "nucleon/internal";

function readArguments(path: string): Record<string, unknown> {
  const text = readInput(path);
  try {
    const data: unknown = JSON.parse(text);
    if (isRecord(data)) return data;
  } catch {
    // The parser's message would quote the arguments, and they may hold a secret.
  }
  throw invalidInput(path, "is not a JSON object", "Ansible writes this file when it runs a module.");
}

export class RunModule extends BaseCommand {
  static override summary = "Run one task for Ansible.";
  static override hidden = true;
  static override args = {
    module: Args.string({ description: "The module's name.", required: true, ignoreStdin: true }),
    arguments: Args.string({ description: "The JSON file of its arguments.", required: true, ignoreStdin: true }),
  };

  async run(): Promise<void> {
    const { args } = await this.input(RunModule);
    const { Task } = await import("../module/task.ts");
    const result = await new Task(this.config, readArguments(args.arguments)).run(args.module);
    printJson(result);
    if (result.failed) process.exitCode = 1;
  }
}
