import { resolve } from "node:path";
import type { Config } from "../config/config.ts";
import type { Option } from "../config/option.ts";
import { type Assignment, type ConfigInput, layerConfig, storableSettings } from "../config/settings.ts";
import { NucleonError, Problems } from "../errors.ts";
import { indexBy, withoutUndefined } from "../util/collections.ts";
import { didYouMean, listSome, quote } from "../util/text.ts";
import { checkAgreement, type Defaulted, defaultedKey, followNetworks, stillDefaulted } from "./agreement.ts";
import { attachments, withAttachments } from "./attachments.ts";
import { type CloudFile, hostAssignments } from "./cloud-file.ts";
import { CloudIndex } from "./cloud-index.ts";
import { matchHost } from "./derive.ts";
import { type Drafts, draftsOf, type Entry, type Locator, parseWith, schemaOf } from "./drafts.ts";
import { guardFileEdit } from "./guards/index.ts";
import { keepCloud, keepModel } from "./identity.ts";
import { addressesById, type InUse, stillInUse } from "./in-use.ts";
import type { Reference } from "./kind.ts";
import type { Model, Slot } from "./model.ts";
import { hostNameOf } from "./node.ts";
import { describeOverride, overridesOf } from "./overrides.ts";
import { withCommandResources } from "./ownership.ts";
import { allKinds, collections, labelOf, referencesOf, unclaimed } from "./registry.ts";
import { type Resolution, resolveCloud } from "./resolve/index.ts";
import type { ResolveOptions } from "./resolve/resolver.ts";
import { type Cloud, type Collection, fieldOf, type Port, type Resource, type ResourceOf } from "./resources.ts";
import { withoutImpliedAddresses } from "./slaac.ts";

export interface EditInput {
  config: ConfigInput;
  /** Replaces whatever files made before. */
  file?: CloudFile;
  /** With a file from `site apply`: the values that all nodes are to keep. Later files keep them too. */
  inUse?: InUse;
  /** What the guards would stop is meant: deletions, opened ports, renames and moved addresses. */
  yes?: boolean;
}

export interface Proposal {
  model: Model;
  config: Config;
  /** The cloud was resolved anew, even if it came out as it is stored. */
  restatesCloud?: boolean;
  locate?: Resolution["locate"];
  /** Only from a file. Nothing counts as derived where all nodes were handed the values in use. */
  derived?: Resolution["derived"];
}

const mentions = (value: unknown, id: string): boolean =>
  value === id ||
  (typeof value === "object" && value !== null && Object.values(value).some((item) => mentions(item, id)));

/** The next model in the making. Nothing is stored or touched until the engine takes the proposal. */
export class ModelEdit {
  readonly config: Config;
  /** This node's name. */
  readonly host: string;
  readonly stored: CloudIndex;
  readonly inUse: InUse | undefined;
  private readonly next: Model;
  private pending: Drafts | undefined;
  private readonly defaulted: Map<string, Defaulted>;
  private editsHosts = false;
  private ofWholeFile: ResolveOptions["ofWholeFile"];

  constructor(
    readonly previous: Model,
    private readonly input: EditInput,
    private readonly options: readonly Option[],
    readonly problems: Problems,
  ) {
    this.stored = new CloudIndex(previous.cloud);
    this.next = { ...previous, slots: { ...previous.slots } };
    this.inUse = input.inUse ?? previous.origin?.inUse;
    this.defaulted = indexBy(previous.defaulted ?? [], defaultedKey);
    const { file } = input;
    const layered = (own: readonly Assignment[], into: Problems): Config =>
      layerConfig(previous.settings, { ...input.config, cloudFile: file && [...file.config, ...own] }, options, into);

    // The host's own options can be added only once its name is known, and the name is an option too.
    const name = hostNameOf(layered([], new Problems()));
    const hosts = file?.drafts.hosts.map((entry) => ({ name: entry.draft.name, entry })) ?? [];
    const self = matchHost(hosts, name);
    const own = self ? hostAssignments(self.entry) : [];
    this.config = layered(own, problems);
    // A mistake in another host's options is a mistake in the file, wherever it is applied.
    for (const { entry } of hosts)
      if (entry !== self?.entry) layerConfig([], { cloudFile: hostAssignments(entry) }, options, problems);
    this.host = self?.name ?? matchHost(file ? [] : previous.cloud.hosts, name)?.name ?? name;

    if (!file) return;
    this.requireOwnCloud();
    this.useSwitch();
    const written = layerConfig([], { cloudFile: [...file.config, ...own] }, options, new Problems());
    this.next.origin = { files: file.files, keys: file.keys, settings: storableSettings(written, options) };
    this.pending = withCommandResources(file.drafts, previous.cloud);
  }

  /** From now on the node has bridges. */
  useSwitch(): void {
    this.next.switching = true;
  }

  private requireOwnCloud(): void {
    if (!this.previous.serverDriven) return;
    throw new NucleonError(
      "in-use",
      "this node's networks, ports and routers belong to a Neutron server",
      "Change them through the server's API. `nucleon teardown` frees the node.",
    );
  }

  /** The resources to be resolved, which a command may change. */
  get drafts(): Drafts {
    this.requireOwnCloud();
    this.useSwitch();
    this.pending ??= draftsOf(this.previous.cloud);
    return this.pending;
  }

  private requireOwn(collection: Collection, resource: Resource): void {
    this.requireOwnCloud();
    const label = labelOf(collection, resource);
    if ("derived" in resource)
      throw new NucleonError(
        "in-use",
        `${label} belongs to a router or to DHCP`,
        "Change the router or the subnet instead.",
      );
    if (resource.source === "file")
      throw new NucleonError(
        "in-use",
        `${label} comes from a cloud file, so a command cannot change it`,
        "Edit the file, and apply it again.",
      );
  }

  /** Adds a resource, or changes `existing`: the fields that are given replace its own. */
  put<C extends Collection>(
    collection: C,
    existing: ResourceOf[C] | undefined,
    fields: Record<string, unknown>,
    at: Locator,
  ): void {
    if (existing) this.requireOwn(collection, existing);
    this.editsHosts ||= collection === "hosts";
    const declared =
      existing && collection === "ports"
        ? withoutImpliedAddresses(existing as Port, this.previous.cloud.subnets)
        : existing;
    const { source: _, id, ...kept } = (declared ?? {}) as Partial<Resource>;
    const input = { ...withoutUndefined(kept), ...(collection === "hosts" ? {} : { id }), ...withoutUndefined(fields) };
    const draft = parseWith<unknown>(schemaOf(collection), input, at, this.problems);
    if (draft === undefined) return;
    if (collection === "routers" && (fields.host || !existing))
      this.setDefaulted({ collection: "routers", name: (draft as Resource).name, field: "host" }, !fields.host);
    const entries = this.drafts[collection] as Entry<Collection>[];
    const index = existing ? entries.findIndex((entry) => entry.draft.id === existing.id) : -1;
    entries[index < 0 ? entries.length : index] = { draft, source: "command", at } as Entry<Collection>;
  }

  /** Says whether a command leaves a field for this node to decide, or states it. */
  setDefaulted(field: Defaulted, isLeftOut: boolean): void {
    if (isLeftOut) this.defaulted.set(defaultedKey(field), field);
    else this.defaulted.delete(defaultedKey(field));
  }

  isDefaulted(field: Defaulted): boolean {
    return this.defaulted.has(defaultedKey(field));
  }

  /** The stored resources whose references to this one have that `onDelete`, each with the field. */
  private dependents(collection: Collection, { id }: Resource, onDelete: Reference["onDelete"]) {
    return collections().flatMap((kind) =>
      referencesOf(kind)
        .filter(([, reference]) => reference.to === collection && reference.onDelete === onDelete)
        .flatMap(([field]) =>
          (this.previous.cloud[kind] as Resource[])
            .filter((one) => mentions(fieldOf(one, field), id))
            .map((one) => ({ kind, one, field })),
        ),
    );
  }

  /** Removes a resource, its `parts`, and what cascades from them, unless something else uses one of them. */
  remove(collection: Collection, resource: Resource, parts: readonly [Collection, Resource][] = []): void {
    const leaving = [[collection, resource] as const, ...parts];
    for (const [kind, one] of leaving) {
      this.requireOwn(kind, one);
      for (const next of this.dependents(kind, one, "cascade"))
        if (!leaving.some(([, known]) => known === next.one)) leaving.push([next.kind, next.one]);
    }
    const { drafts } = this;
    for (const [kind, gone] of leaving)
      for (const { kind: holder, one, field } of this.dependents(kind, gone, "clear")) {
        this.requireOwn(holder, one);
        const entry = drafts[holder].find(({ draft }) => draft.id === one.id) as Entry<Collection>;
        const held = fieldOf(entry.draft, field);
        entry.draft = { ...entry.draft, [field]: Array.isArray(held) ? held.filter((id) => id !== gone.id) : null };
      }
    for (const [kind, { id }] of leaving)
      Object.assign(drafts, { [kind]: drafts[kind].filter(({ draft }) => draft.id !== id) });
    const users = collections().flatMap((kind) =>
      drafts[kind].flatMap(({ draft }) => {
        const references = { ...draft, id: undefined, name: undefined, description: undefined };
        return leaving.some(([, { id }]) => mentions(references, id))
          ? [labelOf(kind, { ...draft, id: draft.id ?? "" })]
          : [];
      }),
    );
    if (users.length > 0)
      throw new NucleonError(
        "in-use",
        `${labelOf(collection, resource)} is in use by ${listSome(users)}`,
        "Remove those first.",
      );
  }

  /** No value removes the record. */
  setRecord<T>(slot: Slot<T>, id: string, value: T | undefined): void {
    const records = withoutUndefined({ ...slot.read(this.next), [id]: value });
    if (Object.keys(records).length > 0) this.next.slots[slot.name] = records;
    else delete this.next.slots[slot.name];
  }

  /** Takes a cloud that is already whole, as a server gives it. */
  takeFromServer(cloud: Cloud, agents: readonly string[], server: Model["server"]): void {
    Object.assign(this.next, {
      cloud,
      origin: undefined,
      agents: [...agents],
      server,
      serverDriven: true,
      switching: true,
    });
  }

  private checkMembership({ hosts }: Cloud): void {
    const names = hosts.map(({ name }) => name);
    if (hosts.length === 0 || this.next.serverDriven || matchHost(hosts, this.host)) return;
    if ([...(this.input.file?.rejected ?? [])].some((key) => key.startsWith("hosts/"))) return;
    const where = this.input.file?.drafts.hosts[0]?.at([]).replace(/\[0\]$/, "") ?? "--host";
    this.problems.add(
      where,
      `this node, ${quote(this.host)}, is not in hosts`,
      `${didYouMean(this.host, names) ?? `The hosts are: ${listSome(names)}.`} Say which one it is with --host NAME.`,
    );
  }

  /** Ini files that are given beside the cloud file only fill in what it leaves out, and surprise nobody. */
  private warnOfOverrides(model: Model): void {
    const given = (this.input.config.iniFiles ?? []).map((path) => resolve(path));
    for (const override of overridesOf(model, this.options))
      if (!override.origin.split(", ").every((origin) => given.includes(origin)))
        this.problems.warn(describeOverride(override));
  }

  /** Resolves the drafts, and no more: `propose` also checks them against the stored model. */
  resolve(onMove: ResolveOptions["onMove"], problems = this.problems): Resolution {
    const { input, config, host, previous, drafts } = this;
    const stored = new Set(previous.defaulted?.map(defaultedKey));
    followNetworks(drafts, this.stored, this.defaulted.values());
    return resolveCloud(drafts, {
      config,
      host,
      problems,
      previous: previous.cloud,
      onMove,
      inUse: this.inUse,
      rejected: input.file?.rejected,
      renumbers: input.yes,
      editsHosts: this.editsHosts,
      ofWholeFile: this.ofWholeFile,
      isHostDefaulted: (name, when) =>
        (when === "stored" ? stored : this.defaulted).has(defaultedKey({ collection: "routers", name, field: "host" })),
    });
  }

  /** For an edit that takes only a part of its file: that part gets the addresses that a node with all of it derives. */
  addressAsWholeFile(): void {
    const trial = new Problems();
    const { cloud } = this.resolve("allow", trial);
    if (trial.errors.length === 0) this.ofWholeFile = addressesById(cloud);
  }

  /** Drops the defaults and attachments of resources that are gone. */
  private withoutOrphans(model: Model): Model {
    return withAttachments({
      ...model,
      defaulted: stillDefaulted(new CloudIndex(model.cloud), this.defaulted.values()),
    });
  }

  /** Whatever is equal to a part of the stored model is that very object. */
  propose(): Proposal {
    const {
      input: { file, yes, inUse },
      config,
      problems,
      previous,
    } = this;
    const onMove = yes ? "allow" : inUse ? "settled" : "refuse";
    const resolution = this.pending && this.resolve(file ? onMove : "keep");
    // A file says all that files have made, so of a plugin that is not loaded it leaves only what commands made.
    const kept = unclaimed(previous.cloud, ({ source }) => !file || source === "command");
    const cloud = keepCloud(previous.cloud, resolution ? { ...resolution.cloud, ...kept } : this.next.cloud);
    if (file && this.next.origin) this.next.origin.inUse = stillInUse(this.inUse, cloud);
    this.checkMembership(cloud);
    if (file && !yes && problems.errors.length === 0) guardFileEdit(previous, cloud, file, this.drafts);
    const { pending } = this;
    if (pending && problems.errors.length === 0) {
      const after = new CloudIndex(cloud);
      for (const warning of allKinds().flatMap((kind) => kind.warnings?.(this.stored, after, pending) ?? []))
        problems.warn(warning);
    }
    const next = { ...this.next, cloud, settings: storableSettings(config, this.options) };
    const hasSameAttachments = next.slots[attachments.name] === previous.slots[attachments.name];
    const isAsStored = !pending && cloud === previous.cloud && hasSameAttachments;
    const model = keepModel(previous, isAsStored ? next : this.withoutOrphans(next));
    if (pending && problems.errors.length === 0) checkAgreement(previous, model, this.host, Boolean(file), problems);
    if (file) this.warnOfOverrides(model);
    return {
      model,
      config,
      restatesCloud: Boolean(resolution),
      locate: resolution?.locate,
      derived: inUse ? new Set() : file && resolution?.derived,
    };
  }
}
