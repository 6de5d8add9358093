import { Command, type Interfaces } from "@oclif/core";
import type { ConfigInput } from "../config/settings.ts";
import { Engine } from "../engine/engine.ts";
import type { HostView } from "../engine/host-view.ts";
import type { Outcome, Request } from "../engine/request.ts";
import type { Locator } from "../model/drafts.ts";
import type { Node } from "../model/node.ts";
import { Store } from "../model/store.ts";
import { plural } from "../util/text.ts";
import { changeFlags, configInputOf, type FlagToken, jsonFlag, nodeFlags, type OptionFlags } from "./flags.ts";
import { withInterruption } from "./interruption.ts";
import { changesAsJson, describeChanges, describeWait, print, printJson, printWarning } from "./output.ts";
import { featuresOf } from "./plugins.ts";
import { progressFor } from "./progress.ts";

type Parsed<T extends typeof Command> = {
  args: Interfaces.InferredArgs<T["args"]>;
  flags: Interfaces.InferredFlags<T["baseFlags"] & T["flags"]>;
  /** Every argument, for a command that takes any number. */
  argv: string[];
};

/** Every command has `--json`. Errors are left to the entry point, which prints them all one way. */
export abstract class BaseCommand extends Command {
  static override baseFlags = jsonFlag;
  protected tokens: FlagToken[] = [];
  private common: Record<string, unknown> = {};

  protected async input<T extends typeof Command>(command: T): Promise<Parsed<T>> {
    const { args, flags, raw } = await this.parse(command);
    // Take the arguments from the tokens, since oclif's own list moves a word that is repeated.
    const argv = raw.filter(({ type }) => type === "arg").map(({ input }) => input);
    this.tokens = raw;
    this.common = flags;
    return { args, flags, argv } as Parsed<T>;
  }

  /** The value of one of the shared flags. */
  protected shared<K extends keyof typeof changeFlags | "yes">(
    name: K,
  ): Interfaces.InferredFlags<typeof changeFlags & { yes: typeof changeFlags.check }>[K] {
    return this.common[name] as never;
  }

  /** Prints a result: the data under `--json`, and otherwise the text. */
  protected show(data: object, text: () => string): void {
    if (this.shared("json")) printJson(data);
    else print(text());
  }

  protected override async catch(error: Error): Promise<never> {
    throw error;
  }
}

/** A command that reads the node. */
export abstract class NodeCommand extends BaseCommand {
  static override baseFlags = nodeFlags;
  private cached: Engine | undefined;

  protected get engine(): Engine {
    this.cached ??= new Engine(new Store(this.shared("state-dir")), featuresOf(this.config));
    return this.cached;
  }

  protected configInput(optionFlags?: OptionFlags): ConfigInput {
    return configInputOf(this.tokens, optionFlags);
  }

  /** Reads the stored state. It needs no switch. */
  protected stored<T>(use: (node: Node, host: HostView) => T | Promise<T>): Promise<T> {
    return this.engine.inspect({ config: this.configInput() }, false, use);
  }

  /** Reads the stored state together with what is on the switch. */
  protected live<T>(use: (node: Node, host: HostView) => T | Promise<T>): Promise<T> {
    return this.engine.inspect({ config: this.configInput() }, true, use);
  }
}

export type CommandRequest = Omit<Request, "config"> & { optionFlags?: OptionFlags };

/** A command that changes the node. */
export abstract class ChangeCommand extends NodeCommand {
  static override baseFlags = changeFlags;

  protected converge({ optionFlags, ...request }: CommandRequest): Promise<Outcome> {
    const shared = {
      config: this.configInput(optionFlags),
      check: this.shared("check"),
      yes: this.shared("yes"),
      confirmTimeout: this.shared("confirm-timeout"),
      progress: progressFor(this.shared("json")),
    };
    return withInterruption((signal) => this.engine.change({ ...shared, signal, ...request }));
  }

  protected report(
    { changed, changes, warnings, confirmBy }: Pick<Outcome, "changed" | "changes" | "warnings" | "confirmBy">,
    extra: object = {},
  ): void {
    const diff = this.shared("diff") ?? false;
    if (!this.shared("json")) for (const warning of warnings) printWarning(warning);
    this.show({ changed, changes: changesAsJson(changes, diff), warnings, confirm_by: confirmBy, ...extra }, () => {
      const total = `${this.shared("check") ? "Would make" : "Made"} ${plural(changes.length, "change")}.`;
      const summary = changed ? [describeChanges(changes, diff), total] : ["Nothing to change."];
      return [...summary, confirmBy && describeWait(confirmBy)].filter(Boolean).join("\n");
    });
  }

  protected async change(request: CommandRequest): Promise<void> {
    this.report(await this.converge(request));
  }
}

/** Names the flag behind each field of a resource, so that a message points at what was typed. */
export const flagLocator =
  (subject: string, flagOf: Readonly<Record<string, string>>): Locator =>
  (path) => {
    const flag = path.map((part) => flagOf[part]).findLast((name) => name !== undefined);
    return flag ? `${subject} ${flag}` : subject;
  };
