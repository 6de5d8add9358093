// One table of scenarios holds Neutron's agents and ours to the same packets and statuses, under each release of the server.
import type { Lab } from "../../e2e/support/lab.ts";
import type { AgentOptions, Ini } from "../../e2e/support/neutron.ts";
import type { ParityCloud } from "./cloud.ts";

export type Release = 21 | 26;

export interface Scenario {
  name: string;
  /** The releases that have the feature. By default, both. */
  releases?: Release[];
  /** Options that it needs. All scenarios share one cloud, and so get each other's. */
  server?: Ini;
  agents?(node: string, release: Release): AgentOptions;
  /** What it needs of the machines before the agents start. */
  prepare?(lab: Lab): Promise<void>;
  /** Scenarios run side by side, unless they count lost packets or rates, or touch what others use. */
  alone?: boolean;
  run(cloud: ParityCloud): Promise<void>;
}

/** Where Neutron's agents give another result than ours. */
export interface Difference {
  theirs: unknown;
  /** By default, both. */
  releases?: Release[];
  /** Words of the docs that tell users of it. */
  documented: string;
}

const files = import.meta.glob<{ scenarios: Scenario[] }>("./scenarios/*.ts", { eager: true });

export const SCENARIOS = Object.values(files).flatMap(({ scenarios }) => scenarios);
