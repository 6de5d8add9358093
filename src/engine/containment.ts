// One bad resource stays one bad resource. When rendering throws, or the host refuses part of a batch that serves
// everyone, the resource behind it is found by rendering without it, and the node converges as if it were not there.
import { messageOf, NucleonError } from "../errors.ts";
import { CloudIndex } from "../model/cloud-index.ts";
import type { Ledger } from "../model/ledger.ts";
import { omit, type ResourceRef } from "../model/omit.ts";
import { allKinds, labelOf } from "../model/registry.ts";
import type { Cloud, Resource } from "../model/resources.ts";
import { same } from "../util/collections.ts";
import { fingerprint } from "../util/text.ts";
import { findCulprits, isHostTrouble, type Offence, offenceOf } from "./blame.ts";
import type { Desired } from "./objects.ts";

export interface SetAside extends ResourceRef {
  reason: string;
}

interface SetAsideRecord extends SetAside {
  /** Of the resource. Once that changes, it is tried again at once. */
  fingerprint: string;
  tries: number;
  retryAt: number;
}

/** A fault that takes in more resources that worked, and have not changed, is the node's own. They stay as they are. */
const MOST_UNCHANGED = 5;
const BACKOFF_MS = { first: 1000, longest: 60_000 };

const keyOf = ({ collection, id }: ResourceRef): string => `${collection}/${id}`;

/** The least that can be left out comes first: what refers to a resource, before that resource. */
const refsOf = (cloud: Cloud): ResourceRef[] =>
  allKinds()
    .toReversed()
    .filter(({ collection }) => collection !== "hosts")
    .flatMap(({ collection }) => (cloud[collection] as Resource[]).map(({ id }) => ({ collection, id })));

export interface ContainmentOptions {
  /** The cloud before this run. */
  stored: Cloud;
  /** Which of those that are set aside to try again: the one that has waited longest, if its time has come, or all. */
  retries: "none" | "due" | "all";
  /** Without it, only what was set aside before can be again, and any other fault fails the run. */
  tolerant: boolean;
}

export class Containment {
  private readonly records: Record<string, SetAsideRecord>;
  private readonly retried = new Map<string, SetAsideRecord>();
  private readonly index: CloudIndex;
  /** Those that this run has set aside, although they have not changed. */
  private readonly unchanged: ResourceRef[] = [];

  constructor(
    cloud: Cloud,
    ledger: Ledger,
    private readonly options: ContainmentOptions,
  ) {
    this.index = new CloudIndex(cloud);
    this.records = ledger.section("set-aside");
    for (const [key, record] of Object.entries(this.records))
      if (record.fingerprint !== fingerprint(this.resourceOf(record) ?? null)) delete this.records[key];

    const waiting = Object.values(this.records).sort((a, b) => a.retryAt - b.retryAt);
    const due = waiting.slice(0, 1).filter(({ retryAt }) => retryAt <= Date.now());
    for (const record of { none: [], due, all: waiting }[options.retries]) {
      this.retried.set(keyOf(record), record);
      delete this.records[keyOf(record)];
    }
  }

  private resourceOf({ collection, id }: ResourceRef): Resource | undefined {
    return this.index.lookup(collection, id);
  }

  private describe(record: SetAside): string {
    return `${labelOf(record.collection, this.resourceOf(record) as Resource)} is set aside: ${record.reason}`;
  }

  /** What is left of a cloud to carry out. */
  without(cloud: Cloud): Cloud {
    const refs = Object.values(this.records);
    return refs.length === 0 ? cloud : omit(cloud, refs);
  }

  get warnings(): string[] {
    return Object.values(this.records).map((record) => this.describe(record));
  }

  get retryAt(): number | undefined {
    const times = Object.values(this.records).map(({ retryAt }) => retryAt);
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  /** Each resource that is left out, for a fault of its own or of one that it needs. */
  get setAside(): SetAside[] {
    if (Object.keys(this.records).length === 0) return [];
    const left = new Set(refsOf(this.without(this.index.cloud)).map(keyOf));
    return refsOf(this.index.cloud)
      .filter((ref) => !left.has(keyOf(ref)))
      .map((ref) => ({ ...ref, reason: this.records[keyOf(ref)]?.reason ?? "it needs a resource that is set aside" }));
  }

  /** For an error that rendering threw. One that a feature raises on purpose is about the node. */
  absorbCrash(error: unknown, render: (cloud: Cloud) => Desired): boolean {
    const isMeant = error instanceof NucleonError && error.code !== "internal";
    return !isMeant && this.setAsideFor(error, () => false, render);
  }

  /** For an error from the host. False when no resource is to blame. */
  absorbRefusal(error: unknown, render: (cloud: Cloud) => Desired): boolean {
    const offence = offenceOf(error);
    return offence !== undefined && !isHostTrouble(error) && this.setAsideFor(error, offence, render);
  }

  private setAsideFor(error: unknown, offence: Offence, render: (cloud: Cloud) => Desired): boolean {
    const cloud = this.without(this.index.cloud);
    const isCuredWithout = (refs: readonly ResourceRef[]): boolean => {
      try {
        return !render(omit(cloud, refs)).some(offence);
      } catch {
        return false;
      }
    };
    const before = new CloudIndex(this.options.stored);
    const {
      retried = [],
      changed = [],
      unchanged = [],
    } = Object.groupBy(refsOf(cloud), (ref) => {
      if (this.retried.has(keyOf(ref))) return "retried";
      return same(before.lookup(ref.collection, ref.id), this.resourceOf(ref)) ? "unchanged" : "changed";
    });
    const working = new Set(unchanged);
    const unchangedOf = (refs: readonly ResourceRef[]): ResourceRef[] => refs.filter((ref) => working.has(ref));
    const culprits = findCulprits(
      this.options.tolerant ? [...retried, ...changed, ...unchanged] : retried,
      isCuredWithout,
      (found) => this.unchanged.length + unchangedOf(found).length > MOST_UNCHANGED,
    );
    if (!culprits?.length) return false;

    this.unchanged.push(...unchangedOf(culprits));
    for (const ref of culprits) {
      const tries = this.retried.get(keyOf(ref))?.tries ?? 0;
      this.records[keyOf(ref)] = {
        ...ref,
        reason: messageOf(error),
        fingerprint: fingerprint(this.resourceOf(ref)),
        tries: tries + 1,
        retryAt: Date.now() + Math.min(BACKOFF_MS.first * 2 ** tries, BACKOFF_MS.longest),
      };
    }
    return true;
  }

  /** The run has failed all the same: it has neither shown a working resource to be bad, nor a bad one to work. */
  abandon(): void {
    for (const ref of this.unchanged) delete this.records[keyOf(ref)];
    for (const [key, record] of this.retried) this.records[key] ??= record;
  }
}
