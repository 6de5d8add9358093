import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import { Exec } from "../exec/exec.ts";
import { IpLib } from "../ip-lib/ip-lib.ts";
import { emptyNetState, type NetState } from "../ip-lib/state.ts";
import { IptablesLib } from "../iptables-manager/iptables-lib.ts";
import { OvsLib } from "../ovs-lib/ovs-lib.ts";
import type { Replica } from "../ovs-lib/replica.ts";
import { tenureOf } from "../ovs-lib/rows.ts";
import { emptySwitchState, type SwitchState } from "../ovs-lib/switch-state.ts";

/** What a renderer may know of the host: which guests are plugged in, and what is there to adopt. */
export interface Facts {
  /** False when the host was not looked at. */
  known: boolean;
  switch: SwitchState;
  /** What `ovs-appctl` offers. Only the vpc pipeline, which knows a vendor's commands, has it read. */
  switchCommands: ReadonlySet<string>;
  host: NetState;
  /** Each namespace's name, and whether it is whole. */
  namespaces: ReadonlyMap<string, boolean>;
  /** The `fip-` namespaces. Only their links tell which addresses and MACs the routers that share them were given. */
  shared: ReadonlyMap<string, NetState>;
}

export const noFacts = (): Facts => ({
  known: false,
  switch: emptySwitchState(),
  switchCommands: new Set(),
  host: emptyNetState(),
  namespaces: new Map(),
  shared: new Map(),
});

/** The ways to the host. Features and commands may read through them; only drivers write. */
export class HostAccess {
  readonly exec: Exec;
  readonly ip: IpLib;
  readonly ovs: OvsLib;
  readonly iptables: IptablesLib;

  constructor(
    private readonly config: Config,
    { lock, replica, preempt }: { lock?: number; replica?: Replica; preempt?: AbortSignal } = {},
  ) {
    const helper = config.get(opt.rootHelper);
    const forceRoot = config.get(opt.forceRoot) || helper.some((word) => word.includes("rootwrap-xen-dom0"));
    this.exec = new Exec(helper, forceRoot, lock, preempt);
    this.ip = new IpLib(this.exec);
    this.ovs = new OvsLib(this.exec, config.get(opt.ovsdbConnection), config.get(opt.ovsdbTimeout), replica);
    this.iptables = new IptablesLib(this.exec);
  }

  async facts(withSwitch: boolean, meanwhile?: (state: SwitchState) => void): Promise<Facts> {
    this.exec.requirePrivilege();
    const state = withSwitch ? await this.ovs.state() : emptySwitchState();
    meanwhile?.(state);
    // Routes matter only for a NIC that is about to become an uplink.
    const takesUplink = [...this.config.get(opt.uplinks).values()].some((device) => !state.ports.has(device));
    const host = await this.ip.read(undefined, withSwitch && takesUplink ? "everything" : "addresses");
    const namespaces = await this.ip.namespaces();
    const shared = new Map<string, NetState>();
    for (const [netns, isWhole] of namespaces)
      if (withSwitch && isWhole && netns.startsWith("fip-")) shared.set(netns, await this.ip.read(netns));
    const isVpc = withSwitch && this.config.get(opt.pipeline) === "vpc";
    const switchCommands = isVpc ? await this.ovs.commands() : new Set<string>();
    return { known: true, switch: state, switchCommands, host, namespaces, shared };
  }

  /** The facts for a plan, which goes on to compare the flows of our bridges. */
  factsForPlan(withSwitch: boolean): Promise<Facts> {
    return this.facts(withSwitch, ({ bridges }) => {
      for (const bridge of bridges.values()) if (tenureOf(bridge)) this.ovs.dumpEarly(bridge.name);
    });
  }

  /** Drops what was read, so that the next look is a fresh one. */
  forget(): void {
    this.ovs.forget();
    this.iptables.forget();
  }

  close(): void {
    this.ovs.close();
  }
}
