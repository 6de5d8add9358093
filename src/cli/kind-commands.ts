// `add`, `remove`, `list` and `show`, made from a kind's declaration.
import { Args, type Command, Flags, type Interfaces } from "@oclif/core";
import { NucleonError, Problems } from "../errors.ts";
import type { CloudIndex } from "../model/cloud-index.ts";
import { type Locator, parseWith, schemaOf } from "../model/drafts.ts";
import type { ResourceKind } from "../model/kind.ts";
import type { Resource } from "../model/resources.ts";
import { same } from "../util/collections.ts";
import { ChangeCommand, flagLocator, NodeCommand } from "./command.ts";
import { listOf, repeatable } from "./flags.ts";
import { toYaml } from "./output.ts";
import { bodiesOf, listCommand, showCommand } from "./resource-commands.ts";
import type { FieldFlag, KindView, ResourceView } from "./views.ts";

type Fields = Record<string, unknown>;
type Editing = NonNullable<KindView["add"]>;
type Typed = { args: Fields; flags: Fields };

const exampleLine = (words: string): string => `<%= config.bin %> <%= command.id %> ${words}`;
const flagName = (field: string, { name }: FieldFlag): string => name ?? field.replaceAll("_", "-");

export const keyFlagsOf = ({ add }: KindView): string[] =>
  Object.entries(add?.flags ?? {}).flatMap(([field, flag]) => (flag.key ? flagName(field, flag) : []));

function flagOf({ summary, helpValue = "VALUE", type = "text" }: FieldFlag): Command.Flag.Any {
  if (type === "boolean") return Flags.boolean({ summary, allowNo: true });
  return type === "list" ? repeatable(summary, helpValue) : Flags.string({ summary, helpValue });
}

/** One kind's argument and flags, and the way from them to fields and to a stored resource. */
class KindInput {
  readonly argument: NonNullable<Editing["argument"]>;
  readonly all: [string, FieldFlag][];
  readonly keys: [string, FieldFlag][];

  constructor(
    private readonly kind: ResourceKind,
    private readonly noun: string,
    { argument, flags }: Editing,
  ) {
    this.argument = argument ?? { field: "name", name: "name", description: `The ${noun}'s name or id.` };
    this.all = Object.entries(flags);
    this.keys = this.all.filter(([, { key }]) => key);
  }

  get args(): Interfaces.ArgInput {
    const { name, description } = this.argument;
    return { [name]: Args.string({ description, required: true, ignoreStdin: true }) };
  }

  flags(which: readonly [string, FieldFlag][]): Interfaces.FlagInput {
    return Object.fromEntries(
      which.map(([field, flag]) => [flagName(field, flag), flagOf(flag)]),
    ) as Interfaces.FlagInput;
  }

  fields({ args, flags }: Typed): Fields {
    const given = this.all.map(([field, flag]) => {
      const value = flags[flagName(field, flag)];
      return [field, Array.isArray(value) ? listOf(value) : value];
    });
    return { [this.argument.field]: args[this.argument.name], ...Object.fromEntries(given) };
  }

  /** "port forwarding 203.0.113.21 --protocol tcp": the resource as it was asked for. */
  subject(fields: Fields): string {
    const keys = this.keys.flatMap(([field, flag]) =>
      fields[field] === undefined ? [] : `--${flagName(field, flag)} ${fields[field]}`,
    );
    return [this.noun, fields[this.argument.field], ...keys].join(" ");
  }

  locator(fields: Fields): Locator {
    // A flag also stands for the field of its own name, as --internal-port does for a port and for a range.
    const names = this.all.flatMap(([field, flag]) => {
      const name = flagName(field, flag);
      return [name.replaceAll("-", "_"), field].map((key) => [key, `--${name}`]);
    });
    return flagLocator(`${this.noun} ${fields[this.argument.field]}`, Object.fromEntries(names));
  }

  /** A value as it would be stored: parsed, and for a reference the id. */
  storedForm(cloud: CloudIndex, fields: Fields, field: string): unknown {
    const problems = new Problems();
    const at = this.locator(fields);
    const schema = schemaOf(this.kind.collection).shape[field];
    const value = parseWith<unknown>(schema, fields[field], (path) => at([field, ...path]), problems);
    if (value === undefined && problems.errors.length === 0) problems.add(at([field]), "is required");
    problems.throwIfAny();
    const reference = this.kind.references?.[field];
    return reference && typeof value === "string" ? (cloud.named(reference.to, value)?.id ?? value) : value;
  }

  /** The stored resource that the argument and the key flags mean. Its id or name alone will do too. */
  find(cloud: CloudIndex, fields: Fields): Resource | undefined {
    const { collection } = this.kind;
    const { field: first } = this.argument;
    const isBare = this.keys.every(([field]) => fields[field] === undefined);
    const named = isBare ? cloud.named(collection, String(fields[first])) : undefined;
    if (named || first === "name") return named;
    const key = [first, ...this.keys.map(([field]) => field)].map(
      (field) => [field as keyof Resource, this.storedForm(cloud, fields, field)] as const,
    );
    return (cloud.cloud[collection] as Resource[]).find((one) =>
      key.every(([field, value]) => same(one[field], value)),
    );
  }

  /** `existing` without the fields that follow from one that changes. */
  kept(cloud: CloudIndex, existing: Resource, fields: Fields): Resource {
    const changes = (field: string): boolean =>
      fields[field] !== undefined && !same(existing[field as keyof Resource], this.storedForm(cloud, fields, field));
    const stale = this.all.filter(([, { follows }]) => follows && changes(follows));
    return { ...existing, ...Object.fromEntries(stale.map(([field]) => [field, undefined])) };
  }
}

function editCommands(kind: ResourceKind, view: KindView, editing: Editing): Record<string, Command.Class> {
  const { collection, singular } = kind;
  const input = new KindInput(kind, view.noun, editing);

  class Add extends ChangeCommand {
    static override summary = editing.summary;
    static override examples = editing.examples.map(exampleLine);
    static override args = input.args;
    static override flags = input.flags(input.all);

    async run(): Promise<void> {
      const fields = input.fields(await this.input(Add));
      await this.change({
        edit(edit) {
          const parent = kind.references?.[input.argument.field];
          if (parent) edit.stored.requireNamed(parent.to, String(fields[input.argument.field]));
          const existing = input.find(edit.stored, fields);
          const kept = existing && input.kept(edit.stored, existing, fields);
          const given = existing ? { ...fields, [input.argument.field]: undefined } : fields;
          edit.put(collection, kept as never, given, input.locator(fields));
        },
      });
    }
  }

  class Remove extends ChangeCommand {
    static override summary = `Remove a ${view.noun}, unless something uses it.`;
    static override examples = [exampleLine(view.example)];
    static override args = input.args;
    static override flags = input.flags(input.keys);

    async run(): Promise<void> {
      const fields = input.fields(await this.input(Remove));
      await this.change({
        edit(edit) {
          const resource = input.find(edit.stored, fields);
          if (resource) edit.remove(collection, resource, view.parts?.(resource, edit));
          else edit.problems.warn(`there is no ${input.subject(fields)}`);
        },
      });
    }
  }

  class Show extends NodeCommand {
    static override summary = `Show all fields of one ${view.noun}.`;
    static override examples = [exampleLine(view.example)];
    static override args = input.args;
    static override flags = input.flags(input.keys);

    async run(): Promise<void> {
      const fields = input.fields(await this.input(Show));
      await this.stored((node) => {
        const resource = input.find(node, fields);
        if (!resource) {
          const hint = `\`nucleon ${view.topic.replaceAll(":", " ")} list\` shows those that there are.`;
          throw new NucleonError("not-found", `there is no ${input.subject(fields)}`, hint);
        }
        const body = bodiesOf({ ...view, collection }, node, this.engine.store)(resource as never);
        this.show({ [singular]: body }, () => toYaml(body).trimEnd());
      });
    }
  }

  return { add: Add, remove: Remove, show: Show };
}

/** The commands of these kinds' views, by id. */
export function commandsOf(kinds: readonly ResourceKind[]): Record<string, Command.Class> {
  return Object.fromEntries(
    kinds.flatMap((kind) => {
      const { view, collection } = kind;
      if (!view) return [];
      const listed: ResourceView<typeof collection> = { ...view, collection };
      const others = view.add ? editCommands(kind, view, view.add) : { show: showCommand(listed) };
      return Object.entries({ list: listCommand(listed), ...others }).map(([verb, command]) => [
        `${view.topic}:${verb}`,
        command,
      ]);
    }),
  );
}
