// A daemon's reconcile loop. It decides when a pass runs; each pass is one tolerant change through the engine.
//
//   PassQueue     merges the requests for a pass     Intake         feeds work and options to the engine
//   HostMonitor   notices changes on the host        FlowRecovery   puts a restarted switch's flows first
//   Backoff       times the retries                  Reporter       writes the log and the health report
import { type ConfigInput, layerConfig } from "../config/settings.ts";
import type { Engine } from "../engine/engine.ts";
import type { Outcome } from "../engine/request.ts";
import { NucleonError, Problems } from "../errors.ts";
import { Backoff } from "./backoff.ts";
import { FlowRecovery } from "./flow-recovery.ts";
import { Health } from "./health.ts";
import { HostMonitor } from "./host-monitor.ts";
import { Intake, isBadInput, type PassOptions } from "./intake.ts";
import type { Log } from "./log.ts";
import { MemoryRelease } from "./memory-release.ts";
import { PassQueue, type PassScope } from "./pass-queue.ts";
import { Reporter } from "./reporter.ts";
import { notifySystemd } from "./systemd.ts";
import type { WorkSource } from "./work.ts";

const TICK_MS = 1000;
const DISK_TICKS = 3;
/** The longest backoff while the switch has never been up, since nothing is watching for it yet. */
const AWAIT_SWITCH_MS = 500;

/** Keeps a node reconciled with its work source, and repairs drift. */
export class Loop {
  readonly health = new Health();
  private readonly queue = new PassQueue();
  private readonly backoff = new Backoff();
  private readonly recovery = new FlowRecovery(this.health);
  private readonly release = new MemoryRelease();
  private readonly intake: Intake;
  private readonly reporter: Reporter;
  private readonly monitor: HostMonitor;
  /** Resolved to end the loop's sleep. */
  private alarm = Promise.withResolvers<void>();
  private starting = true;
  /** When a resource that is set aside is to be tried again. */
  private setAsideUntil: number | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly config: () => ConfigInput,
    readonly log: Log,
  ) {
    this.intake = new Intake(engine, config, this.health, log);
    this.reporter = new Reporter(this.health, log);
    this.monitor = new HostMonitor(engine, {
      drifted: (reason, scope) => this.wake(reason, scope),
      changed: () => {
        if (this.isFailing) this.wake("the switch changed");
        this.alarm.resolve();
      },
      restarted: () => {
        this.backoff.reset();
        this.restoreFlows("the switch restarted");
      },
      lostFlows: () => this.restoreFlows("the switch lost its flows"),
    });
    this.health.observe = () => this.monitor.observe();
    this.queue.add("start", { everything: true });
  }

  /** The last pass failed as a whole, or none has ended yet. */
  private get isFailing(): boolean {
    return this.health.problems.has("host");
  }

  /** Asks for a pass. */
  wake(reason: string, scope: PassScope = {}): void {
    this.queue.add(reason, scope);
    this.alarm.resolve();
  }

  /** Reads the options again, and compares everything. */
  reload(): void {
    this.intake.reload();
    this.wake("reload", { everything: true });
  }

  private restoreFlows(reason: string): void {
    this.recovery.flowsLost();
    this.wake(reason, { remembers: "rendering" });
  }

  /** Runs until the signal. The pass under way ends first, and the data plane stays as it is. */
  async run(source: WorkSource, signal: AbortSignal): Promise<void> {
    const giveUpClaim = this.engine.store.claimDaemon();
    signal.addEventListener("abort", () => this.alarm.resolve());
    let ticks = 0;
    let isTickDue = false;
    const clock = setInterval(() => {
      isTickDue = true;
      this.alarm.resolve();
    }, TICK_MS);
    try {
      await this.prepare(source, signal);
      while (!signal.aborted) {
        this.alarm = Promise.withResolvers();
        if (isTickDue) await this.tick(++ticks, source);
        isTickDue = false;
        if (this.monitor.switchMayDiffer && this.queue.isEmpty) await this.monitor.compareSwitch();
        if (this.queue.isEmpty) await this.alarm.promise;
        else await this.pass(source);
      }
    } finally {
      source.close?.();
      clearInterval(clock);
      this.backoff.cancel();
      this.monitor.stop();
      giveUpClaim();
    }
  }

  /** Waits for the source. It keeps systemd's watchdog fed, so that a peer that is down does not look like a hang. */
  private async prepare(source: WorkSource, signal: AbortSignal): Promise<void> {
    if (!source.prepare) return;
    // Warn of the options now, since a misspelt one may be why the source never gets ready.
    const problems = new Problems();
    layerConfig([], this.config(), this.engine.options, problems);
    this.reporter.warn(problems.warnings);

    const preparing = source.prepare(signal).then(() => true);
    while (!signal.aborted) {
      this.alarm = Promise.withResolvers();
      if (await Promise.race([preparing, this.alarm.promise])) return;
      notifySystemd(
        "WATCHDOG=1",
        "EXTEND_TIMEOUT_USEC=30000000",
        `STATUS=${[...this.health.problems.values()].at(-1)}`,
      );
    }
  }

  /** The work of each second: the watchdog, timed retries, and polling. */
  private async tick(count: number, source: WorkSource): Promise<void> {
    notifySystemd("WATCHDOG=1");
    this.release.tick();
    if (this.isFailing) return;
    if (this.intake.wasAppliedByHand()) {
      source.reload?.();
      this.wake("the file was applied by hand");
    }
    if (this.intake.waitsForDisk && count % DISK_TICKS === 0) this.wake("retry");
    if (this.setAsideUntil !== undefined && this.setAsideUntil <= Date.now()) this.wake("retry");
    await this.monitor.poll(count);
  }

  private async pass(source: WorkSource): Promise<void> {
    const { health, monitor, recovery, starting } = this;
    const { reason, scope } = this.queue.take();
    const began = performance.now();
    health.passes++;
    this.release.passBegan();
    recovery.passBegan();
    try {
      const options = (): PassOptions => ({
        scope,
        remembers: scope.remembers,
        starting,
        hostCache: monitor.cache,
        preempt: recovery.preempt,
      });
      const outcome = await this.intake.reconcile(source, options);
      recovery.passSucceeded();
      this.reporter.passEnded(outcome, { reason, ms: performance.now() - began, isFirst: starting });
      this.follow(outcome);
      this.intake.settle(source, outcome);
      if (this.queue.isEmpty && recovery.takeComparison())
        this.wake("after the switch's restart", { everything: true, remembers: "rendering" });
    } catch (error) {
      if (this.starting && isBadInput(error)) throw error;
      this.reporter.passFailed(error, reason);
      monitor.cache.distrust();
      const isSwitchAway = error instanceof NucleonError && error.code === "switch-unavailable";
      const awaitsSwitch = isSwitchAway && !monitor.watchesSwitch;
      // A switch that is away says nothing against the rendering, and traffic will be waiting for its flows.
      this.queue.widen({
        everything: scope.everything,
        remembers: isSwitchAway && scope.remembers !== "nothing" ? "rendering" : "nothing",
      });
      this.backoff.schedule(() => this.wake("retry", scope), awaitsSwitch ? AWAIT_SWITCH_MS : undefined);
    }
    notifySystemd("READY=1", `STATUS=${[...health.problems.values()][0] ?? "converged"}`);
  }

  /** Sets up the retries and the monitoring that follow a pass that reached the host. */
  private follow(outcome: Outcome): void {
    this.starting = false;
    this.setAsideUntil = outcome.retryAt;
    if (outcome.failures.length > 0) this.backoff.schedule(() => this.wake("retry"));
    else this.backoff.cancel();
    this.monitor.follow(outcome);
  }
}
