import { emptyNetState, type NetState } from "../ip-lib/state.ts";
import { emptySwitchState, type SwitchState } from "../ovs-lib/switch-state.ts";

/** What a renderer may know of the host: which VMs are plugged in, and what is there to adopt. */
export interface Facts {
  /** False when the host was not read. */
  known: boolean;
  switch: SwitchState;
  /** The commands that `ovs-appctl` offers. Empty unless a feature asks for them. */
  switchCommands: ReadonlySet<string>;
  host: NetState;
  /** Each namespace's name, and whether it is whole. */
  namespaces: ReadonlyMap<string, boolean>;
  /** The contents of the shared namespaces that features ask for. */
  shared: ReadonlyMap<string, NetState>;
}

/** Facts that take time to read, and so are read only when a feature asks. */
export interface FactNeeds {
  switchCommands?: boolean;
  /** The prefix of namespaces that several owners share. A change to one owner does not put the others in scope. */
  sharedNamespaces?: string;
}

export const noFacts = (): Facts => ({
  known: false,
  switch: emptySwitchState(),
  switchCommands: new Set(),
  host: emptyNetState(),
  namespaces: new Map(),
  shared: new Map(),
});
