// What the ledger and the switch say that nucleon owns, and what follows when the model that asked for it is missing.
import { NucleonError } from "../errors.ts";
import { Ledger } from "../model/ledger.ts";
import type { Store } from "../model/store.ts";
import { ownershipOf } from "../ovs-lib/rows.ts";
import type { SwitchState } from "../ovs-lib/switch-state.ts";
import { allDrivers } from "./drivers.ts";

/** True from before the first change to the switch until the last bridge is released. */
export const usesSwitch = (ledger: Ledger): boolean => "used" in ledger.section("switch");

export function setUsesSwitch(ledger: Ledger, uses: boolean): void {
  if (uses) ledger.section("switch").used = true;
  else delete ledger.section("switch").used;
}

/** Whether anything of ours is on the host. */
export const isInUse = (ledger: Ledger): boolean =>
  usesSwitch(ledger) || allDrivers().some((driver) => driver.isInUse?.(ledger));

export function ledgerAfterDisowning(ledger: Ledger): Ledger {
  const kept = new Ledger();
  for (const driver of allDrivers()) driver.keepAfterDisowning?.(ledger, kept);
  return kept;
}

/** The ledger, or our marks on the switch, tell of things on the host, and no model says whether they are wanted. */
export const hasLostModel = (store: Store, ledger: Ledger, found?: SwitchState): boolean =>
  !store.hasModel() && (isInUse(ledger) || [...(found?.bridges.values() ?? [])].some(ownershipOf));

export const lostModel = ({ dir }: Store): NucleonError =>
  new NucleonError(
    "state-unusable",
    `${dir}/model.json is missing, though this node is in use; nothing was changed`,
    "Put it back from a backup, or apply your cloud file again. `nucleon rollback` goes to the state before it, and `nucleon teardown` starts afresh.",
  );

export const lostFolder = ({ dir }: Store): NucleonError =>
  new NucleonError(
    "state-unusable",
    `${dir}/model.json is missing, though the switch has bridges that nucleon set up; nothing was changed`,
    "Check --state-dir, and that its file system is mounted. If the state is lost, apply your cloud file again.",
  );
