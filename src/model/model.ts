import type { Setting } from "../config/config.ts";
import type { Option } from "../config/option.ts";
import { indexBy, isRecord, same, unique, withoutUndefined } from "../util/collections.ts";
import type { Defaulted } from "./agreement.ts";
import { type Change, changeOf } from "./change.ts";
import type { CloudFile } from "./cloud-file.ts";
import { outOfPlace } from "./identity.ts";
import type { InUse } from "./in-use.ts";
import { collections, emptyCloud, singularOf, titleOf } from "./registry.ts";
import type { Cloud, Resource } from "./resources.ts";

/** Numbers that were handed out and must stay, by pool and then by holder. */
export type Allocations = Record<string, Record<string, number>>;

export type ServerKind = "neutron" | "nucleon";

/** All that is stored about what the node should be. */
export interface Model {
  /** The node has bridges. Until then, only standalone features run. */
  switching: boolean;
  /** A server says what the cloud is, and where each port lives. */
  serverDriven?: boolean;
  /** Whose server that is. Absent means Neutron's. */
  server?: ServerKind;
  /** Under a server: those of Neutron's agents whose work nucleon does here. Other programs may do the rest. */
  agents?: string[];
  /** The cloud files that were applied last, the options that they give this node, and the values kept against theirs. */
  origin?: Pick<CloudFile, "files" | "keys"> & { settings?: Setting[]; inUse?: InUse };
  /** What single commands left for this node to decide. */
  defaulted?: Defaulted[];
  settings: Setting[];
  cloud: Cloud;
  allocations: Allocations;
  /** Features' own records, by slot and then by id. */
  slots: Record<string, Record<string, unknown>>;
}

/** Whether the source is Neutron's own server, as opposed to a file, commands or `nucleon server`. */
export const isUnderNeutron = ({ serverDriven, server }: Model): boolean =>
  Boolean(serverDriven) && server !== "nucleon";

export const emptyModel = (): Model => ({
  switching: false,
  settings: [],
  cloud: emptyCloud(),
  allocations: {},
  slots: {},
});

/** A feature's own place in the model. Its name is the `kind` of the changes to it. */
export class Slot<T> {
  constructor(readonly name: string) {}

  read(model: Pick<Model, "slots">): Readonly<Record<string, T>> {
    return (model.slots[this.name] ?? {}) as Record<string, T>;
  }
}

/** An operator's orders to this host, such as a drain. They are no part of the cloud, so no undoing touches them. */
export const maintenance = new Slot<string | number>("maintenance");

export const withMaintenanceOf = ({ slots }: Model, model: Model): Model => ({
  ...model,
  slots: withoutUndefined({ ...model.slots, [maintenance.name]: slots[maintenance.name] }) as Model["slots"],
});

function differences<T>(
  kind: string,
  before: Map<string, T>,
  after: Map<string, T>,
  show: (value: T) => string,
  name: (value: T, key: string) => string = (_, key) => key,
): Change[] {
  return unique([...before.keys(), ...after.keys()]).flatMap((key) => {
    const [old, now] = [before.get(key), after.get(key)];
    if (old === now || same(old, now)) return [];
    return changeOf(kind, name((now ?? old) as T, key), old, now, show);
  });
}

/** A longer value gets a line for each of its parts, so that a diff shows only those that changed. */
const LONGEST_VALUE = 160;

function linesOf(label: string, value: unknown): string {
  const text = JSON.stringify(value);
  if (typeof value !== "object" || text.length <= LONGEST_VALUE) return `${label}: ${text}`;
  return Array.isArray(value)
    ? value.map((item) => linesOf(`${label}[]`, item)).join("\n")
    : fieldLines(value, `${label}.`);
}

const fieldLines = (record: unknown, prefix = ""): string =>
  Object.entries(record as object)
    .filter(([, value]) => value !== undefined)
    .map(([field, value]) => linesOf(`${prefix}${field}`, value))
    .join("\n");

/** A slot's record that belongs to a port goes by the port's name. */
const recordName = (record: unknown, id: string): string =>
  isRecord(record) && typeof record.port === "string" ? record.port : id;

/** How the stored state changes, resource by resource. */
export function modelChanges(before: Model, after: Model, options: readonly Option[]): Change[] {
  const secrets = new Set(options.filter(({ secret }) => secret).map(({ key }) => key));
  const settings = ({ settings }: Model): Map<string, Setting[]> => Map.groupBy(settings, ({ key }) => key);
  const showSettings = (list: Setting[]): string =>
    list.map(({ key, value, origin }) => `${secrets.has(key) ? "(hidden)" : value} (from ${origin})`).join("\n");
  const resources = (list: readonly Resource[], other: readonly Resource[]): Map<string, Resource> =>
    indexBy(outOfPlace(list, other), ({ id }) => id);
  const slot = ({ slots }: Model, name: string): Map<string, unknown> => new Map(Object.entries(slots[name] ?? {}));
  return [
    ...differences("option", settings(before), settings(after), showSettings),
    ...collections().flatMap((name) =>
      before.cloud[name] === after.cloud[name]
        ? []
        : differences(
            singularOf(name),
            resources(before.cloud[name], after.cloud[name]),
            resources(after.cloud[name], before.cloud[name]),
            fieldLines,
            (one) => titleOf(name, one),
          ),
    ),
    ...unique([...Object.keys(before.slots), ...Object.keys(after.slots)]).flatMap((name) =>
      before.slots[name] === after.slots[name]
        ? []
        : differences(name, slot(before, name), slot(after, name), fieldLines, recordName),
    ),
  ];
}
