import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import { type ConfigInput, layerConfig, storableSettings } from "../config/settings.ts";
import { isHostTrouble } from "../engine/blame.ts";
import type { Scope } from "../engine/converge.ts";
import type { Engine, Outcome, Request } from "../engine/engine.ts";
import { HostAccess } from "../engine/host.ts";
import { CANARY_TABLE } from "../engine/stages.ts";
import { isStateUnusable, messageOf, NucleonError, Problems } from "../errors.ts";
import { isOurCookie } from "../ovs-lib/cookies.ts";
import { same } from "../util/collections.ts";
import { listSome, plural } from "../util/text.ts";
import { DaemonWatch } from "./daemon-watch.ts";
import { Health } from "./health.ts";
import type { Log } from "./log.ts";
import { guestsPrint, SwitchWatch, switchPrint } from "./switch-watch.ts";
import { notifySystemd } from "./systemd.ts";

/** An edit of the model, for one pass. */
export type Work = Pick<Request, "edit" | "file" | "problems" | "yes">;

/** Where a daemon's edits come from. It calls `Loop.wake` when it has one. */
export interface WorkSource {
  /** Runs once this is the node's only daemon. The first pass waits for it, however long it takes. */
  prepare?(signal: AbortSignal): Promise<void>;
  /** Asked before each pass. Work that fails for the host's sake is run again until newer work replaces it. */
  next(): Work | undefined;
  /** After each pass that reached the host. `outcome.node.facts` tells which guests are plugged in. */
  settled?(outcome: Outcome, work: Work | undefined): void;
  /** SIGHUP. */
  reload?(): void;
  close?(): void;
}

const TICK_MS = 1000;
/** The runtime keeps what a burst of passes needed. Compiled code goes in the first round, and what it held in the second. */
const TIDY_TICKS = [12, 15];
const CANARY_TICKS = 10;
const DISK_TICKS = 3;
const RETRY_MS = { first: 50, forSwitch: 500, longest: 30_000 };

const NO_FLOWS = "the switch waits for its flows";

const isBadInput = (error: unknown): boolean => error instanceof NucleonError && error.exitStatus === 2;

/** Keeps a node converged. Whatever asks for a pass while one runs is served by the next one, all together. */
export class Loop {
  readonly health = new Health();
  private reasons = new Set<string>(["start"]);
  private scope: Scope = { everything: true };
  private work: Work | undefined;
  /** Work that waits for the disk. Meanwhile guests are still wired in, and a restarted switch is refilled. */
  private held: Work | undefined;
  /** A file that was refused, and the stored model that it was last compared with. */
  private refused: { work: Work; version: string } | undefined;
  private alarm = Promise.withResolvers<void>();
  private starting = true;
  private idleTicks = 0;
  private rereadsConfig = true;
  private switchMayDiffer = false;
  private comparesNext = false;
  /** Aborted from when the switch loses its flows until a pass has put them back. */
  private preempt = new AbortController();
  private refills = 0;
  private retry: { timer?: Timer; ms: number } = { ms: 0 };
  /** When a resource that is set aside is to be tried again. */
  private setAsideUntil: number | undefined;
  private said = new Set<string>();
  private readonly daemons = new DaemonWatch();
  /** What the last pass saw and left. */
  private last:
    | { host: HostAccess; config: Config; bridge: string; guests: string; all: string; driftTicks: number }
    | undefined;
  private switchWatch: SwitchWatch | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly config: () => ConfigInput,
    readonly log: Log,
  ) {}

  /** Asks for a pass. */
  wake(reason: string, { everything, namespaces = [] }: Pick<Scope, "everything" | "namespaces"> = {}): void {
    this.reasons.add(reason);
    this.scope = {
      everything: this.scope.everything || everything,
      namespaces: [...(this.scope.namespaces ?? []), ...namespaces],
    };
    this.alarm.resolve();
  }

  /** Reads the options again, and compares everything. */
  reload(): void {
    this.rereadsConfig = true;
    this.wake("reload", { everything: true });
  }

  /** Traffic waits for the flows, so they go in first, and the namespaces are compared in the pass after that. */
  private refill(reason: string): void {
    this.comparesNext = true;
    this.refills++;
    this.preempt.abort(NO_FLOWS);
    this.health.problems.set("switch", NO_FLOWS);
    this.wake(reason);
  }

  /** Runs until the signal. The pass under way ends first, and the data plane stays as it is. */
  async run(source: WorkSource, signal: AbortSignal): Promise<void> {
    const release = this.engine.store.claimDaemon();
    signal.addEventListener("abort", () => this.alarm.resolve());
    let ticks = 0;
    let due = false;
    const clock = setInterval(() => {
      due = true;
      this.alarm.resolve();
    }, TICK_MS);
    try {
      await this.prepare(source, signal);
      while (!signal.aborted) {
        this.alarm = Promise.withResolvers();
        if (due) await this.tick(++ticks, source);
        due = false;
        if (this.switchMayDiffer && this.reasons.size === 0) await this.compareSwitch();
        if (this.reasons.size > 0) await this.pass(source);
        else await this.alarm.promise;
      }
    } finally {
      source.close?.();
      clearInterval(clock);
      clearTimeout(this.retry.timer);
      this.switchWatch?.stop();
      this.last?.host.close();
      release();
    }
  }

  private async prepare(source: WorkSource, signal: AbortSignal): Promise<void> {
    if (source.prepare) this.warnOfOptions();
    const preparing = source.prepare?.(signal).then(() => true);
    // A peer that is down must not look to systemd like a daemon that hangs.
    while (preparing && !signal.aborted) {
      this.alarm = Promise.withResolvers();
      if (await Promise.race([preparing, this.alarm.promise])) return;
      notifySystemd(
        "WATCHDOG=1",
        "EXTEND_TIMEOUT_USEC=30000000",
        `STATUS=${[...this.health.problems.values()].at(-1)}`,
      );
    }
  }

  /** A misspelt option may be why the source never gets ready, so this cannot wait for the first pass. */
  private warnOfOptions(): void {
    const problems = new Problems();
    layerConfig([], this.config(), this.engine.options, problems);
    for (const text of problems.warnings) this.log.warn(text);
    this.said = new Set(problems.warnings);
  }

  /** What no event announces. */
  private async tick(count: number, source: WorkSource): Promise<void> {
    notifySystemd("WATCHDOG=1");
    if (TIDY_TICKS.includes(++this.idleTicks)) {
      Bun.gc(true);
      Bun.shrink();
    }
    const { last, switchWatch } = this;
    if (!last || this.health.problems.has("host")) return;
    if (this.wasLetThrough()) {
      source.reload?.();
      this.wake("the file was applied by hand");
    }
    if (this.held && count % DISK_TICKS === 0) this.wake("retry");
    if (this.setAsideUntil !== undefined && this.setAsideUntil <= Date.now()) this.wake("retry");
    if (last.driftTicks > 0 && count % last.driftTicks === 0) this.wake("drift check", { everything: true });
    for (const { id, netns } of last.host.exec.remote ? [] : this.daemons.dead())
      this.wake(`${id} is not running`, { namespaces: netns ? [netns] : [] });
    if (!switchWatch) return;
    if (!switchWatch.seesChanges) this.switchMayDiffer = true;
    if (switchWatch.seesRestarts && count % CANARY_TICKS !== 0) return;
    const canaries = await last.host.ovs.dumpFlows(last.bridge, { filter: `table=${CANARY_TABLE}` }).catch(() => []);
    if (!canaries.some(({ cookie }) => isOurCookie(cookie))) this.refill("the switch lost its flows");
  }

  /** Whether `apply FILE --yes` has meanwhile stored what was refused here. */
  private wasLetThrough(): boolean {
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

  /** Our own changes come back from the monitor too, and need no pass. */
  private async compareSwitch(): Promise<void> {
    this.switchMayDiffer = false;
    if (!this.last) return;
    const { config, guests, all } = this.last;
    const host = new HostAccess(config, { replica: this.switchWatch?.replica });
    const state = await host.ovs.state().catch(() => undefined);
    host.close();
    if (!state || guestsPrint(state) !== guests || switchPrint(state) !== all) this.wake("the switch changed");
  }

  private async pass(source: WorkSource): Promise<void> {
    const { scope, health } = this;
    const reason = listSome([...this.reasons], 3);
    const { comparesNext } = this;
    const refills = this.refills;
    [this.reasons, this.scope] = [new Set(), {}];
    const began = performance.now();
    health.passes++;
    this.idleTicks = 0;
    try {
      const outcome = await this.converge(source, scope);
      health.lastSeconds = (performance.now() - began) / 1000;
      if (refills === this.refills && health.problems.delete("switch")) this.preempt = new AbortController();
      this.record(outcome, reason);
      source.settled?.(outcome, this.work);
      this.work = undefined;
      if (comparesNext && this.reasons.size === 0) {
        this.comparesNext = false;
        this.wake("after the switch's restart", { everything: true });
      }
    } catch (error) {
      if (this.starting && isBadInput(error)) throw error;
      health.failures++;
      if (health.problems.get("host") !== messageOf(error)) this.log.error(`cannot converge (${reason})`, error);
      health.problems.set("host", messageOf(error));
      // Before the first pass has ended, nothing is watching for the switch to come up.
      const awaitsSwitch = !this.switchWatch && error instanceof NucleonError && error.code === "switch-unavailable";
      this.retryLater(scope, awaitsSwitch ? RETRY_MS.forSwitch : RETRY_MS.longest);
    }
    notifySystemd("READY=1", `STATUS=${[...health.problems.values()][0] ?? "converged"}`);
  }

  /** Bad input is reported and dropped, and the pass goes on with the last good state. */
  private async converge(source: WorkSource, scope: Scope): Promise<Outcome> {
    const change = (config: ConfigInput, work?: Work): Promise<Outcome> =>
      this.engine.change({
        ...work,
        config,
        scope,
        tolerant: true,
        starting: this.starting,
        replica: this.switchWatch?.replica,
        preempt: this.preempt.signal,
        decide: () => (work ? this.withKnownOptions() : {}),
      });
    try {
      this.work = source.next() ?? this.work ?? this.held;
      this.held = undefined;
      // A cloud file's options must not win over this run's flags, so the two are always given together.
      const outcome = await change(this.rereadsConfig || this.work?.file ? this.config() : {}, this.work);
      if (this.work || this.rereadsConfig) {
        this.health.problems.delete("input");
        this.refused = undefined;
      }
      this.health.problems.delete("disk");
      this.rereadsConfig = false;
      return outcome;
    } catch (error) {
      if (isStateUnusable(error) && this.work) {
        const outcome = await change({});
        if (!this.health.problems.has("disk")) this.log.error("holding a change that cannot be stored", error);
        this.health.problems.set("disk", error.message);
        [this.held, this.work] = [this.work, undefined];
        return outcome;
      }
      if (!isBadInput(error) || (this.starting && !this.engine.store.readModel())) throw error;
      this.log.error("keeping the last good state", error);
      this.health.problems.set("input", messageOf(error));
      this.refused = this.work?.file && { work: this.work, version: this.engine.store.modelVersion() };
      [this.work, this.rereadsConfig] = [undefined, false];
      return change({});
    }
  }

  /** Work brings every resource, but not every option: with the defaults, a lost model would take the uplinks along. */
  private withKnownOptions(): Pick<Request, "replace"> {
    const { last } = this;
    if (!last || this.engine.store.hasModel()) return {};
    return { replace: (empty) => ({ ...empty, settings: storableSettings(last.config, this.engine.options) }) };
  }

  private retryLater(scope: Scope, longest = RETRY_MS.longest): void {
    clearTimeout(this.retry.timer);
    const ms = Math.min(Math.max(this.retry.ms * 2, RETRY_MS.first), longest);
    this.scope.everything ||= scope.everything;
    this.retry = { ms, timer: setTimeout(() => this.wake("retry", scope), ms) };
  }

  private record(outcome: Outcome, reason: string): void {
    const { health, log } = this;
    const { changes, hostChanges, failures, warnings, desired } = outcome;
    const faults = failures.map(({ netns, error }) => `${netns}: ${messageOf(error)}`);
    for (const text of warnings) if (!this.said.has(text)) log.warn(text);
    for (const [index, { netns, error }] of failures.entries())
      if (!this.said.has(faults[index] as string)) log.error(`will retry ${netns}`, error);
    this.said = new Set([...warnings, ...faults]);

    const milliseconds = Math.round(health.lastSeconds * 1000);
    if ((changes.length > 0 && failures.length === 0) || this.starting || health.problems.has("host"))
      log.info(`converged with ${plural(changes.length, "change")} in ${milliseconds} ms (${reason})`, {
        event: this.starting ? "ready" : "converged",
        reason,
        milliseconds,
        changed: changes.length > 0,
        changes: changes.map(({ action, kind, id }) => ({ action, kind, id })),
      });
    this.starting = false;
    health.problems.delete("host");
    health.changes += hostChanges.length;
    health.namespaces = desired.namespaces.size;
    health.failingNamespaces = failures.length;
    health.setAside = outcome.setAside.length;
    this.setAsideUntil = outcome.retryAt;
    // What the host refuses is one tenant's trouble. No tenant may make the node look sick.
    const troubles = failures.flatMap(({ error }, index) => (isHostTrouble(error) ? (faults[index] as string) : []));
    if (troubles.length > 0) health.problems.set("namespaces", listSome(troubles, 3));
    else health.problems.delete("namespaces");
    if (failures.length > 0) {
      health.failures++;
      this.retryLater({});
    } else {
      health.lastSuccess = Math.round(Date.now() / 1000);
      clearTimeout(this.retry.timer);
      this.retry = { ms: 0 };
    }
    this.follow(outcome);
  }

  private follow({ node, desired, failures, switchLeft }: Outcome): void {
    this.daemons.follow(
      desired.all("daemon").filter(({ netns }) => !failures.some((failure) => failure.netns === netns)),
    );
    const host = new HostAccess(node.config);
    if (!node.model.switching || host.ovs.address !== this.last?.host.ovs.address) {
      this.switchWatch?.stop();
      this.switchWatch = undefined;
    }
    this.last?.host.close();
    this.last = {
      host,
      config: node.config,
      bridge: node.integrationBridge,
      guests: guestsPrint(node.facts.switch),
      all: switchPrint(switchLeft),
      driftTicks: node.option(opt.driftCheckInterval),
    };
    if (!node.model.switching) return;
    this.switchWatch ??= new SwitchWatch(host, {
      changed: () => {
        this.switchMayDiffer = true;
        if (this.health.problems.has("host")) this.wake("the switch changed");
        this.alarm.resolve();
      },
      restarted: () => {
        this.retry.ms = 0;
        this.refill("the switch restarted");
      },
    });
  }
}
