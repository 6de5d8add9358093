import { objectIndex, SWITCH_PORTS_BY_NAME } from "../engine/objects.ts";
import type { PlanContext } from "../engine/plan.ts";
import type { SwitchPortObject } from "./objects.ts";
import type { PortState } from "./switch-state.ts";

/** Patch ports, uplinks and bonds. They are few, and a bond is planned with all of them in view. */
const SHARED_PORTS = objectIndex("switch-port", ({ ownership, members, isUplink }) =>
  ownership === "shared" || members || isUplink ? "shared" : [],
);

/** The ports to compare: all, or in a daemon's pass those whose description, row or device may have changed. */
export function portsToCompare({ desired, delta, facts, notes }: PlanContext): {
  described: readonly SwitchPortObject[];
  live: readonly PortState[];
} {
  const { bridges, ports } = facts.switch;
  if (!delta || delta.touches("bridge") || delta.before.switch.bridges !== bridges)
    return { described: desired.all("switch-port"), live: [...ports.values()] };

  const objects = [...delta.changed("switch-port"), ...desired.where(SHARED_PORTS, "shared")];
  const names = new Set([...objects.map(({ name }) => name), ...notes.remadeLinks, ...delta.hostChanges(facts).ports]);
  // A port that the switch could not open is plugged again once its device is there.
  for (const name of delta.hostChanges(facts).links) names.add(name);
  return {
    described: [...names].flatMap((name) => desired.where(SWITCH_PORTS_BY_NAME, name)).sort(delta.order),
    live: [...names].flatMap((name) => ports.get(name) ?? []),
  };
}
