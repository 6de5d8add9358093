import { statSync } from "node:fs";
import { resolve } from "node:path";
import { opt } from "../config/core-options.ts";
import { sectionName } from "../config/ini.ts";
import type { Assignment } from "../config/settings.ts";
import type { Problems } from "../errors.ts";
import { isRecord } from "../util/collections.ts";
import { inputName, readInput } from "../util/files.ts";
import { didYouMean, digest, quote } from "../util/text.ts";
import type { DraftCache } from "./draft-cache.ts";
import { type Drafts, type Entry, type Locator, parseWith, SCHEMAS, schemaOf } from "./drafts.ts";
import { allKinds, collections, perCollection } from "./registry.ts";
import { type AgentMode, type Collection, DeviceOwner } from "./resources.ts";
import { asksForNothing } from "./schema/fields.ts";
import { configSchema } from "./schema/topology.ts";
import { type InputDocument, parseDocuments } from "./yaml-input.ts";

/** How many documents list each collection. A key with no value counts as none: a file may be cut off just there. */
export type KeyCounts = Partial<Record<Collection, number>>;

/** Cloud files as they were when they were read. */
export interface FileSet {
  /** None, for files that came from another machine. */
  paths: string[];
  digest: string;
}

/** One or more cloud files, merged and checked field by field. References are not yet followed. */
export interface CloudFile {
  drafts: Drafts;
  config: Assignment[];
  /** `collection/name` of what had a bad field, so that references to it raise no second complaint. */
  rejected: Set<string>;
  keys: KeyCounts;
  files?: FileSet;
}

/** The keys that a collection may stand under. Neutron's bodies use the plural for a list, and the singular for one. */
export const topLevelKeys = (): Map<string, { collection: Collection; single: boolean }> =>
  new Map(
    allKinds().flatMap(({ collection, singular, bodyKeys = [] }) =>
      [collection, singular, ...bodyKeys].map((key, index) => [key, { collection, single: index % 2 === 1 }] as const),
    ),
  );

const optionText = (value: unknown): string | undefined => {
  if (value === null) return undefined;
  return isRecord(value)
    ? Object.entries(value)
        .map((pair) => pair.join(":"))
        .join(",")
    : String(value);
};

const assignmentsOf = (
  config: Record<string, Record<string, unknown> | null> | null | undefined,
  at: Locator,
): Assignment[] =>
  Object.entries(config ?? {}).flatMap(([section, options]) =>
    Object.entries(options ?? {}).map(([name, value]) => ({
      key: `${sectionName(section)}.${name}`,
      value: optionText(value),
      where: () => at(["config", section, name]),
    })),
  );

/** The options that an entry of `hosts` gives its own node. */
export function hostAssignments({ draft, at }: Entry<"hosts">): Assignment[] {
  const fields = [
    ["local_ip", opt.localIp],
    ["uplinks", opt.uplinks],
    ["bond_modes", opt.bondModes],
    ["dvr_mac", opt.dvrMac],
  ] as const;
  return [
    ...fields.flatMap(([field, { key }]) =>
      draft[field] ? [{ key, value: optionText(draft[field]), where: () => at([field]) }] : [],
    ),
    ...assignmentsOf(draft.config, at),
  ];
}

/** Later releases of Neutron repeat the gateway in a list. Alone, that list would be a gateway dropped in silence. */
function checkGateways(router: Record<string, unknown>, at: Locator, problems: Problems): void {
  if (!asksForNothing(router.external_gateways) && !router.external_gateway_info)
    problems.add(() => at(["external_gateways"]), "is read-only", "Give the gateway as external_gateway_info.");
}

/** One read of cloud files. */
interface Reading {
  file: CloudFile;
  problems: Problems;
  cache?: DraftCache;
}

function addResource({ file, problems, cache }: Reading, collection: Collection, input: unknown, at: Locator): void {
  // The floating IP itself carries this port's address.
  if (isRecord(input) && input.device_owner === DeviceOwner.FLOATING_IP) return;
  const draft = cache?.draftOf(collection, input) ?? parseWith<unknown>(schemaOf(collection), input, at, problems);
  if (draft !== undefined && collection === "routers") checkGateways(input as Record<string, unknown>, at, problems);
  if (draft !== undefined) (file.drafts[collection] as unknown[]).push({ draft, source: "file", at });
  else if (isRecord(input)) for (const key of [input.id, input.name]) file.rejected.add(`${collection}/${String(key)}`);
}

function addDocument(reading: Reading, { data, at }: InputDocument): void {
  const { file, problems } = reading;
  if (!isRecord(data)) {
    problems.add(
      () => at([]),
      "is not a cloud file",
      "It must be a mapping with keys such as networks, subnets and ports.",
    );
    return;
  }
  const topLevel = topLevelKeys();
  for (const [key, value] of Object.entries(data)) {
    const known = topLevel.get(key);
    const where = (): string => at([key]);
    if (known && value !== null) file.keys[known.collection] = (file.keys[known.collection] ?? 0) + 1;
    if (key === "config") {
      file.config.push(
        ...assignmentsOf(
          parseWith(configSchema, value ?? {}, (path) => at([key, ...path]), problems),
          at,
        ),
      );
    } else if (known?.single && isRecord(value)) {
      addResource(reading, known.collection, value, (path) => at([key, ...path]));
    } else if (known && !known.single) {
      if (value !== null && !Array.isArray(value))
        problems.add(where, "is not a list", "Start each entry with a dash.");
      else
        for (const [index, item] of (value ?? []).entries())
          addResource(reading, known.collection, item, (path) => at([key, index, ...path]));
    } else if (key === "agents") {
      problems.warn(`${where()}: agents are not resources of a node, and are left out; describe nodes in hosts`);
    } else if (!/^x-|_links$/.test(key)) {
      const keys = ["config", ...collections()];
      problems.add(where, `unknown key ${quote(key)}`, didYouMean(key, keys) ?? `The keys are: ${keys.join(", ")}.`);
    }
  }
}

const hasSegments = ({ segments, networks, subnets }: Drafts): boolean =>
  segments.length > 0 || networks.some(({ draft }) => draft.segments) || subnets.some(({ draft }) => draft.segment_id);

/** A bad value is reported with the host's other options. */
function physnetsIn(mappings: string | undefined): string[] | undefined {
  try {
    return mappings === undefined ? undefined : [...opt.bridgeMappings.parse(mappings).keys()];
  } catch {
    return undefined;
  }
}

/** Every node must know its peers' endpoints, modes and segments, even where a file gives them as options. */
function liftHostOptions(file: CloudFile): void {
  const isSegmented = hasSegments(file.drafts);
  for (const host of file.drafts.hosts) {
    const own = hostAssignments(host);
    const last = (list: Assignment[], key: string): string | undefined =>
      list.findLast((item) => item.key === key)?.value;
    // The next read may share the draft.
    host.draft = { ...host.draft };
    host.draft.local_ip ??= SCHEMAS.hosts.shape.local_ip.safeParse(last(own, opt.localIp.key)).data;
    host.draft.dvr_mac ??= SCHEMAS.hosts.shape.dvr_mac.safeParse(last(own, opt.dvrMac.key)).data;
    host.draft.agent_mode = last([...file.config, ...own], opt.agentMode.key) as AgentMode | undefined;
    if (isSegmented) host.draft.physnets ??= physnetsIn(last([...file.config, ...own], opt.bridgeMappings.key));
  }
}

/** A cloud file from documents that are already parsed. */
export function cloudFileOf(documents: readonly InputDocument[], problems: Problems, cache?: DraftCache): CloudFile {
  const file: CloudFile = { drafts: perCollection<Drafts>(() => []), config: [], rejected: new Set(), keys: {} };
  for (const document of documents) addDocument({ file, problems, cache }, document);
  cache?.settle();
  liftHostOptions(file);
  return file;
}

const isBlank = ({ data }: InputDocument): boolean =>
  data === null || (isRecord(data) && Object.keys(data).length === 0);

const digestOf = (texts: readonly string[]): string => digest(texts.map(digest).join());

/** Undefined when one of the files cannot be read again, such as a pipe. */
export function digestOfFiles(paths: readonly string[]): string | undefined {
  try {
    return paths.every((path) => path !== "-" && statSync(path).isFile()) ? digestOf(paths.map(readInput)) : undefined;
  } catch {
    return undefined;
  }
}

/** A file's text, under the name that messages give it. */
export interface FileText {
  name: string;
  text: string;
}

export const readTexts = (paths: readonly string[]): FileText[] =>
  paths.map((path) => ({ name: inputName(path), text: readInput(path) }));

/** Parses and merges cloud files. It throws when one cannot be parsed whole: half a file must never prune. */
export function parseCloudFiles(
  texts: readonly FileText[],
  problems: Problems,
  paths: string[] = [],
  cache?: DraftCache,
): CloudFile & { files: FileSet } {
  const documents = texts.flatMap(({ name, text }) => {
    const parsed = parseDocuments(text, name, problems);
    if (parsed?.every(isBlank))
      problems.add(name, "the file is empty", "To remove everything that nucleon made, use `nucleon teardown`.");
    return (parsed ?? []).filter((document) => !isBlank(document));
  });
  problems.throwIfAny();
  return {
    ...cloudFileOf(documents, problems, cache),
    files: { paths, digest: digestOf(texts.map(({ text }) => text)) },
  };
}

export const readCloudFiles = (paths: readonly string[], problems: Problems, cache?: DraftCache): CloudFile =>
  parseCloudFiles(
    readTexts(paths),
    problems,
    paths.map((path) => (path === "-" ? path : resolve(path))),
    cache,
  );
