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
  const names = new Set([...objects.map(({ name }) => name), ...notes.remadeLinks]);
  const { ports: before } = delta.before.switch;
  let kept = 0;
  for (const port of ports.values()) {
    const old = before === ports ? port : before.get(port.name);
    if (old) kept++;
    if (old !== port || !port.ofport) names.add(port.name);
  }
  if (kept < before.size) for (const name of before.keys()) if (!ports.has(name)) names.add(name);
  return {
    described: [...names].flatMap((name) => desired.where(SWITCH_PORTS_BY_NAME, name)).sort(delta.order),
    live: [...names].flatMap((name) => ports.get(name) ?? []),
  };
}
