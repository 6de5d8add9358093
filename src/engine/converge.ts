import { planDaemons } from "../daemons/driver.ts";
import { planLeases } from "../daemons/leases.ts";
import { messageOf, NucleonError } from "../errors.ts";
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
export interface Reach {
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

export interface Target {
  host: HostAccess;
  desired: Desired;
  ledger: Ledger;
  /** Whether the switch is ours to look at. */
  withSwitch: boolean;
  warn(message: string): void;
}

export interface Execution {
  progress: Progress;
  /** Writes the ledger to disk. */
  saveLedger(): void;
  signal?: AbortSignal;
  /** A namespace that fails is set aside, and the rest goes on. */
  tolerant?: boolean;
}

export const changesOf = (steps: readonly Step[]): Change[] => steps.flatMap((step) => step.changes);

/** Brings the host to one description: plan, apply, and plan again to see that nothing is left. */
export class Convergence {
  readonly failures: Failure[] = [];
  private readonly fingerprints: Map<string, string>;
  private examined: ReadonlySet<string> = new Set();
  private discards: readonly Step[] = [];

  constructor(
    private readonly target: Target,
    private readonly reach: Reach,
  ) {
    const { desired } = target;
    this.fingerprints = new Map(
      [...desired.namespaces.keys()].map((netns) => [netns, fingerprint(desired.contentsOf(netns))]),
    );
  }

  private get applied(): Record<string, string> {
    return this.target.ledger.section<string>("namespaces");
  }

  private namespacesToExamine(reach: Reach, facts: Facts): Set<string> {
    const { desired } = this.target;
    const isDue = (netns: string, owner: string): boolean =>
      reach.everything ||
      reach.owners?.includes(owner) ||
      reach.namespaces?.includes(netns) ||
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

  async plan(facts: Facts, checking: boolean, reach = this.reach): Promise<Step[]> {
    const { host, desired, ledger, warn } = this.target;
    const only = this.reach.onlyRuleSets ?? false;
    this.examined = only ? new Set() : this.namespacesToExamine(reach, facts);
    const context: PlanContext = {
      host,
      facts,
      desired,
      ledger,
      checking,
      warn,
      scope: { everything: reach.everything ?? false, owners: new Set(reach.owners), namespaces: this.examined, only },
      notes: { newNamespaces: new Set(), remadeLinks: new Set(), resetBridges: new Set(), portsChange: false },
    };
    const steps: Step[] = [];
    for (const group of only ? [[planIptables]] : DRIVERS) {
      for (const planned of await mapLimited(group, group.length, (driver) => driver(context)))
        for (const step of planned) steps.push(step);
    }
    host.exec.require(steps.flatMap(({ needs = [] }) => needs));
    const order = Object.keys(PHASES);
    return steps
      .filter(({ netns }) => !this.hasFailed(netns))
      .sort((a, b) => order.indexOf(a.phase) - order.indexOf(b.phase));
  }

  private hasFailed(netns: string | undefined): boolean {
    return this.failures.some((failure) => failure.netns === netns);
  }

  private async runStep(step: Step, { signal, tolerant }: Execution): Promise<void> {
    signal?.throwIfAborted();
    if (this.hasFailed(step.netns)) return;
    try {
      await step.run((netns) => this.hasFailed(netns));
    } catch (error) {
      if (!tolerant || step.netns === undefined) throw error;
      this.failures.push({ netns: step.netns, error });
    }
  }

  private async runSteps(steps: readonly Step[], execution: Execution): Promise<void> {
    if (steps.length > 0) {
      const leaving = this.reach.onlyRuleSets
        ? []
        : Object.keys(this.applied).filter((netns) => !this.fingerprints.has(netns));
      // An empty fingerprint sends the next run to look, should this one die or be undone.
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
      if (execution.tolerant) await announce().catch(() => {});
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
      if (attempt === 2 && remaining.length > 0) {
        const names = remaining.map(({ action, kind, id }) => `${action} ${kind} ${id}`);
        throw new NucleonError(
          "host-failed",
          `the host did not take these changes: ${listSome(names)}`,
          "Another program may be changing the same things.",
        );
      }
      await this.runSteps(steps, attempt === 0 ? execution : { ...execution, progress: silently });
      if (remaining.length === 0) return;
      const namespaces = steps.flatMap(({ netns }) => netns ?? []);
      steps = await this.plan(await host.factsForPlan(withSwitch), false, {
        owners: this.reach.onlyRuleSets ? this.reach.owners : [],
        namespaces,
      });
    }
  }
}
