import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import { ProcessTable } from "../daemons/process-table.ts";
import type { Exec } from "../exec/exec.ts";
import { IpLib } from "../ip-lib/ip-lib.ts";
import type { NetState } from "../ip-lib/state.ts";
import { IptablesLib } from "../iptables-manager/iptables-lib.ts";
import { OvsLib } from "../ovs-lib/ovs-lib.ts";
import { ownershipOf } from "../ovs-lib/rows.ts";
import { emptySwitchState, portOfNic, type SwitchState } from "../ovs-lib/switch-state.ts";
import type { FactNeeds, Facts } from "./facts.ts";
import { HostCache } from "./host-cache.ts";
import type { HostView } from "./host-view.ts";

const NO_SWITCH = emptySwitchState();

/** Every process that the engine starts goes through an `Exec` from here. Tests give one that is a fake host. */
export type ExecFactory = (...args: ConstructorParameters<typeof Exec>) => Exec;

export interface HostOptions {
  /** The descriptor of the node's lock, which children inherit. */
  lock?: number;
  /** A daemon's cache, which outlives this run. */
  hostCache?: HostCache;
  preempt?: AbortSignal;
}

/** The libraries that read and write the host. Only the engine and its drivers hold this; others get a `HostView`. */
export class HostAccess implements HostView, Disposable {
  readonly exec: Exec;
  readonly ip: IpLib;
  readonly ovs: OvsLib;
  readonly iptables: IptablesLib;
  readonly cache: HostCache;
  private readonly ownsCache: boolean;

  constructor(
    private readonly config: Config,
    private readonly needs: readonly FactNeeds[],
    newExec: ExecFactory,
    { lock, hostCache, preempt }: HostOptions,
  ) {
    const helper = config.get(opt.rootHelper);
    const forceRoot = config.get(opt.forceRoot) || helper.some((word) => word.includes("rootwrap-xen-dom0"));
    this.exec = newExec(helper, forceRoot, lock, preempt);
    this.cache = hostCache ?? new HostCache();
    this.ownsCache = !hostCache;
    this.ip = new IpLib(this.exec, hostCache);
    this.ovs = new OvsLib(this.exec, config.get(opt.ovsdbConnection), config.get(opt.ovsdbTimeout), this.cache.switch);
    this.iptables = new IptablesLib(this.exec);
  }

  async facts(withSwitch: boolean, meanwhile?: (state: SwitchState) => void): Promise<Facts> {
    this.exec.requirePrivilege();
    this.cache.closeIfDistrusted();
    const state = withSwitch ? await this.ovs.state() : NO_SWITCH;
    meanwhile?.(state);
    // Routes matter only for a NIC that is about to become an uplink.
    const takesUplink = [...this.config.get(opt.uplinks).values()]
      .flat()
      .some((device) => !state.ports.has(device) && !portOfNic(state, device));
    const host = await this.ip.read(undefined, withSwitch && takesUplink ? "everything" : "addresses");
    const namespaces = await this.ip.namespaces();
    const needs = withSwitch ? this.needs : [];
    const prefixes = needs.flatMap(({ sharedNamespaces }) => sharedNamespaces ?? []);
    const shared = new Map<string, NetState>();
    for (const [netns, isWhole] of namespaces)
      if (isWhole && prefixes.some((prefix) => netns.startsWith(prefix))) shared.set(netns, await this.ip.read(netns));
    const switchCommands = needs.some((one) => one.switchCommands) ? await this.ovs.knownCommands() : new Set<string>();
    return this.cache.retain({ known: true, switch: state, switchCommands, host, namespaces, shared });
  }

  /** Reads the facts, and starts dumping the flows of our bridges, which the plan will compare. */
  factsForPlan(withSwitch: boolean): Promise<Facts> {
    return this.facts(withSwitch, ({ bridges }) => {
      for (const bridge of bridges.values())
        if (ownershipOf(bridge) && bridge.fields.fail_mode === "secure") this.ovs.dumpEarly(bridge.name);
    });
  }

  processes(): ProcessTable {
    return this.ownsCache ? new ProcessTable() : this.cache.processes();
  }

  /** Drops the cached reads. */
  forget(): void {
    this.ovs.forget();
    this.iptables.forget();
  }

  [Symbol.dispose](): void {
    if (this.ownsCache) this.cache.close();
  }
}
