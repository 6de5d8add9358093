import { planDaemons } from "../daemons/driver.ts";
import { planLeases } from "../daemons/leases.ts";
import { messageOf, NucleonError } from "../errors.ts";
import { CommandError } from "../exec/exec.ts";
import { planConnections } from "../ip-lib/connections-driver.ts";
import { planKernel } from "../ip-lib/driver.ts";
import { planHandovers } from "../ip-lib/handover-driver.ts";
import { planIptables } from "../iptables-manager/driver.ts";
import { planIpsets } from "../iptables-manager/ipsets-driver.ts";
import type { Ledger } from "../model/ledger.ts";
import { planSwitchCalls } from "../ovs-lib/calls-driver.ts";
import { planFlows } from "../ovs-lib/flows-driver.ts";
import { planFrames } from "../ovs-lib/frames-driver.ts";
import { planMeters } from "../ovs-lib/meters-driver.ts";
import { planSwitch } from "../ovs-lib/switch-driver.ts";
import { mapLimited } from "../util/collections.ts";
import { fingerprint, listSome } from "../util/text.ts";
import { blamed, isHostTrouble } from "./blame.ts";
import { planCounters } from "./counters.ts";
import type { Facts, HostAccess } from "./host.ts";
import type { Desired } from "./objects.ts";
import { type Change, type Driver, PHASES, type Phase, type PlanContext, type Step } from "./plan.ts";

/** Each group plans side by side, and reads the notes of the groups before it. */
const DRIVERS: Driver[][] = [
  [planKernel],
  [planSwitch, planHandovers],
  [
    planFlows,
    planMeters,
    planFrames,
    planSwitchCalls,
    planIpsets,
    planIptables,
    planDaemons,
    planLeases,
    planConnections,
    planCounters,
  ],
];

const STEPS_AT_ONCE = 6;

/** Shows the work as it goes, and runs it. */
export type Progress = (tasks: readonly { title: string; run: () => Promise<void> }[]) => Promise<void>;

export const silently: Progress = async (tasks) => {
  for (const task of tasks) await task.run();
};

/** How much of the host to compare. What changed since the last run always is. */
export interface Scope {
  everything?: boolean;
  /** Labels such as "router edge". */
  owners?: readonly string[];
  namespaces?: readonly string[];
  /** Touch nothing but the rule sets of `owners`. */
  onlyRuleSets?: boolean;
}

export interface Failure {
  netns: string;
  error: unknown;
}

/** Nothing in a namespace may carry traffic before these are done. */
const GUARDING_PHASES: readonly Phase[] = ["links", "filters"];

function notTaken(steps: readonly Step[]): NucleonError {
  const names = changesOf(steps).map(({ action, kind, id }) => `${action} ${kind} ${id}`);
  return new NucleonError(
    "host-failed",
    `the host did not take these changes: ${listSome(names)}`,
    "The kernel or the switch may hold them in another form than was asked, or another program may be changing the same things.",
  );
}

export interface Target {
  host: HostAccess;
  desired: Desired;
  ledger: Ledger;
  /** Whether the switch is ours to look at. */
  withSwitch: boolean;
  /** A namespace that fails is reported, and the rest goes on. */
  tolerant?: boolean;
  warn(message: string): void;
}

export interface Execution {
  progress: Progress;
  /** Writes the ledger to disk. */
  saveLedger(): void;
  signal?: AbortSignal;
  /** Finds the resource behind an error, and leaves it out of the next rendering. The run then ends with `SetAsideSignal`. */
  setsAside?(error: unknown): boolean;
}

/** The description holds a resource that has just been set aside, so the work must start again from a new one. */
export class SetAsideSignal extends Error {}

export const changesOf = (steps: readonly Step[]): Change[] => steps.flatMap((step) => step.changes);

/** Brings the host to one description: plan, apply, and plan again to see that nothing is left. */
export class Convergence {
  readonly failures: Failure[] = [];
  private readonly fingerprints: Map<string, string>;
  private examined: ReadonlySet<string> = new Set();
  /** Failed namespaces in which nothing more is done. In the others, all else is applied, removals above all. */
  private readonly halted = new Set<string>();
  private discards: readonly Step[] = [];

  constructor(
    private readonly target: Target,
    private readonly scope: Scope,
  ) {
    const { desired } = target;
    this.fingerprints = new Map(
      [...desired.namespaces.keys()].map((netns) => [netns, fingerprint(desired.contentsOf(netns))]),
    );
  }

  private get applied(): Record<string, string> {
    return this.target.ledger.section<string>("namespaces");
  }

  private namespacesToExamine(scope: Scope, facts: Facts): Set<string> {
    const { desired } = this.target;
    const isDue = (netns: string, owner: string): boolean =>
      scope.everything ||
      scope.owners?.includes(owner) ||
      scope.namespaces?.includes(netns) ||
      !facts.namespaces.get(netns) ||
      this.applied[netns] !== this.fingerprints.get(netns);
    const names = new Set(
      [...desired.namespaces].filter(([netns, owner]) => isDue(netns, owner)).map(([netns]) => netns),
    );
    for (const { name, peer } of desired.inside(undefined, "link"))
      if (peer?.netns && !facts.host.links.has(name)) names.add(peer.netns);
    // A veth is judged by both of its ends. But a change to one user of a shared namespace is no reason to read them all.
    for (const netns of names)
      for (const { name, peer } of desired.inside(netns, "link"))
        if (peer?.netns && !facts.shared.get(netns)?.links.has(name)) names.add(peer.netns);
    for (const { netns } of this.failures) names.delete(netns);
    return names;
  }

  async plan(facts: Facts, checking: boolean, scope = this.scope): Promise<Step[]> {
    for (;;) {
      try {
        return await this.planOnce(facts, checking, scope);
      } catch (error) {
        // A namespace that cannot be read is left as it is.
        const netns = error instanceof CommandError ? error.netns : undefined;
        if (!this.target.tolerant || checking || netns === undefined || this.hasFailed(netns)) throw error;
        this.fail(netns, error);
      }
    }
  }

  private async planOnce(facts: Facts, checking: boolean, scope: Scope): Promise<Step[]> {
    const { host, desired, ledger, warn, tolerant } = this.target;
    const failed = new Set(this.failures.map(({ netns }) => netns));
    const only = this.scope.onlyRuleSets ?? false;
    this.examined = only ? new Set() : this.namespacesToExamine(scope, facts);
    const context: PlanContext = {
      host,
      facts,
      desired,
      ledger,
      checking,
      warn,
      scope: {
        everything: scope.everything ?? false,
        owners: new Set(scope.owners),
        namespaces: this.examined,
        failed,
        only,
      },
      notes: { newNamespaces: new Set(), remadeLinks: new Set(), resetBridges: new Set(), portsChange: false },
    };
    const steps: Step[] = [];
    for (const group of only ? [[planIptables]] : DRIVERS) {
      for (const planned of await mapLimited(group, group.length, (driver) => driver(context)))
        for (const step of planned) steps.push(step);
    }
    // A daemon finds a program missing when a namespace needs it, and goes on with the others.
    host.exec.require(steps.flatMap(({ netns, needs = [] }) => (netns && tolerant && !checking ? [] : needs)));
    const order = Object.keys(PHASES);
    return steps
      .filter(({ netns }) => !this.hasFailed(netns))
      .sort((a, b) => order.indexOf(a.phase) - order.indexOf(b.phase));
  }

  private hasFailed(netns: string | undefined): boolean {
    return this.failures.some((failure) => failure.netns === netns);
  }

  private fail(netns: string, error: unknown): void {
    if (!this.hasFailed(netns)) this.failures.push({ netns, error });
    // An empty fingerprint sends the next run to look.
    this.applied[netns] = "";
  }

  private async runStep(step: Step, { signal, setsAside }: Execution): Promise<void> {
    const { netns, phase } = step;
    signal?.throwIfAborted();
    if (this.halted.has(netns ?? "")) return;
    try {
      await step.run((other) => this.halted.has(other));
    } catch (error) {
      if (setsAside?.(error)) throw new SetAsideSignal();
      if (!this.target.tolerant || netns === undefined) throw error;
      this.fail(netns, error);
      if (isHostTrouble(error) || GUARDING_PHASES.includes(phase)) this.halted.add(netns);
    }
  }

  /** These steps have been run twice, and the host still lacks their changes. */
  private giveUp(steps: readonly Step[], { setsAside }: Execution): void {
    const left = steps.filter(({ changes }) => changes.length > 0);
    const { shared = [], confined = [] } = Object.groupBy(left, ({ netns }) =>
      netns !== undefined && this.target.tolerant ? "confined" : "shared",
    );
    if (shared.length > 0) {
      const error = blamed(notTaken(shared), (object) => shared.some(({ askedBy }) => askedBy?.(object)));
      throw setsAside?.(error) ? new SetAsideSignal() : error;
    }
    for (const [netns, ofOne] of Map.groupBy(confined, (step) => step.netns as string))
      this.fail(netns, notTaken(ofOne));
  }

  private async runSteps(steps: readonly Step[], execution: Execution): Promise<void> {
    if (steps.length > 0) {
      const leaving = this.scope.onlyRuleSets
        ? []
        : Object.keys(this.applied).filter((netns) => !this.fingerprints.has(netns));
      // The next run must look, should this one die or be undone.
      for (const netns of [...this.examined, ...leaving]) this.applied[netns] = "";
      execution.saveLedger();
    }
    await execution.progress(
      [...Map.groupBy(steps, ({ phase }): Phase => phase)].map(([phase, batch]) => ({
        title: PHASES[phase],
        run: async () => void (await mapLimited(batch, STEPS_AT_ONCE, (step) => this.runStep(step, execution))),
      })),
    );
    for (const netns of this.examined)
      if (!this.hasFailed(netns)) this.applied[netns] = this.fingerprints.get(netns) as string;
  }

  async apply(planned: readonly Step[], execution: Execution): Promise<void> {
    const announcements: Step[] = [];
    const announce = async (): Promise<void> => {
      for (const step of announcements) await this.runStep(step, execution);
    };
    await this.applyAndVerify(planned, execution, announcements).catch(async (error: unknown) => {
      // A daemon undoes nothing, so the addresses that did arrive are here to stay.
      if (this.target.tolerant) await announce().catch(() => {});
      throw error;
    });
    await announce();
  }

  /** Follows `apply`, when nothing will be undone any more. Returns the changes that are left for the next run. */
  async discard(): Promise<Change[]> {
    const left: Change[] = [];
    for (const step of this.discards)
      await step.run().catch((error: unknown) => {
        this.target.warn(messageOf(error));
        left.push(...step.changes);
      });
    return left;
  }

  /** Runs the steps, and then reads back what they touched. What did not take is tried once more. */
  private async applyAndVerify(planned: readonly Step[], execution: Execution, announcements: Step[]): Promise<void> {
    const { host, withSwitch } = this.target;
    let steps = planned;
    for (let attempt = 0; ; attempt++) {
      announcements.push(...steps.filter(({ phase }) => phase === "announce"));
      this.discards = steps.filter(({ phase }) => phase === "discard");
      steps = steps.filter(({ phase }) => phase !== "announce" && phase !== "discard");
      const remaining = changesOf(steps);
      if (attempt === 2 && remaining.length > 0) return this.giveUp(steps, execution);
      await this.runSteps(steps, attempt === 0 ? execution : { ...execution, progress: silently });
      if (remaining.length === 0) return;
      const namespaces = steps.flatMap(({ netns }) => netns ?? []);
      steps = await this.plan(await host.factsForPlan(withSwitch), false, {
        owners: this.scope.onlyRuleSets ? this.scope.owners : [],
        namespaces,
      });
    }
  }
}
