import type { Config } from "../config/config.ts";
import { type ConfigInput, storableSettings } from "../config/settings.ts";
import type { Engine } from "../engine/engine.ts";
import type { Outcome, Request } from "../engine/request.ts";
import { isStateUnusable, messageOf, NucleonError, Problems } from "../errors.ts";
import { same } from "../util/collections.ts";
import type { Health } from "./health.ts";
import type { Log } from "./log.ts";
import type { Work, WorkSource } from "./work.ts";

export const isBadInput = (error: unknown): boolean => error instanceof NucleonError && error.exitStatus === 2;

/** The part of a pass's request that does not come from its input. */
export type PassOptions = Pick<Request, "scope" | "remembers" | "starting" | "hostCache" | "preempt">;

/**
 * Feeds a daemon's work and options to the engine. Input that is bad is dropped, and work that cannot be stored is
 * held. Either way the pass goes on with the stored model, so VMs are still wired in and lost flows return.
 */
export class Intake {
  /** Work that no pass has completed. It is run again until newer work replaces it. */
  private work: Work | undefined;
  /** Work that waits for the disk. */
  private held: Work | undefined;
  /** A file that was refused, and the stored model that it was last compared with. */
  private refused: { work: Work; version: string } | undefined;
  private rereadsConfig = true;
  private lastConfig: Config | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly config: () => ConfigInput,
    private readonly health: Health,
    private readonly log: Log,
  ) {}

  get waitsForDisk(): boolean {
    return this.held !== undefined;
  }

  /** The next pass reads the options again. */
  reload(): void {
    this.rereadsConfig = true;
  }

  /** Runs the engine on the source's next work. */
  async reconcile(source: WorkSource, options: () => PassOptions): Promise<Outcome> {
    const { engine, health } = this;
    const change = (config: ConfigInput, work?: Work): Promise<Outcome> =>
      engine.change({
        ...work,
        ...options(),
        config,
        tolerant: true,
        decide: () => (work ? this.withKnownOptions() : {}),
      });
    try {
      this.work = source.next() ?? this.work ?? this.held;
      this.held = undefined;
      // A cloud file's options must not win over this run's flags, so the two are always given together.
      const outcome = await change(this.rereadsConfig || this.work?.file ? this.config() : {}, this.work);
      if (this.work || this.rereadsConfig) {
        health.problems.delete("input");
        this.refused = undefined;
      }
      health.problems.delete("disk");
      this.rereadsConfig = false;
      return outcome;
    } catch (error) {
      if (isStateUnusable(error) && this.work) {
        const outcome = await change({});
        this.hold(error);
        return outcome;
      }
      if (!isBadInput(error) || (options().starting && !engine.store.readModel())) throw error;
      this.drop(error);
      return change({});
    }
  }

  /** Tells the source that a pass has reached the host, which completes its work. */
  settle(source: WorkSource, outcome: Outcome): void {
    this.lastConfig = outcome.node.config;
    source.settled?.(outcome, this.work);
    this.work = undefined;
  }

  private hold(error: NucleonError): void {
    if (!this.health.problems.has("disk")) this.log.error("holding a change that cannot be stored", error);
    this.health.problems.set("disk", error.message);
    [this.held, this.work] = [this.work, undefined];
  }

  private drop(error: unknown): void {
    this.log.error("keeping the last good state", error);
    this.health.problems.set("input", messageOf(error));
    this.refused = this.work?.file && { work: this.work, version: this.engine.store.modelVersion() };
    [this.work, this.rereadsConfig] = [undefined, false];
  }

  /** Gives a lost model the last pass's options. Work brings only resources, and the defaults would remove the uplinks. */
  private withKnownOptions(): Pick<Request, "replace"> {
    const { engine, lastConfig } = this;
    if (!lastConfig || engine.store.hasModel()) return {};
    return { replace: (empty) => ({ ...empty, settings: storableSettings(lastConfig, engine.options) }) };
  }

  /** Whether `apply FILE --yes` has meanwhile stored the file that was refused here. */
  wasAppliedByHand(): boolean {
    const { engine, refused } = this;
    if (!refused || refused.version === engine.store.modelVersion()) return false;
    refused.version = engine.store.modelVersion();
    try {
      const stored = engine.store.model();
      const { model } = engine.propose(stored, { ...refused.work, config: this.config() }, new Problems());
      return same(model.cloud, stored.cloud);
    } catch {
      return false;
    }
  }
}
