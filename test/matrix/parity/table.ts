import { afterAll, beforeAll, test } from "vitest";
import type { Lab } from "../../e2e/support/lab.ts";
import { type Agents, ParityCloud } from "./cloud.ts";
import { type Release, SCENARIOS } from "./scenario.ts";

/** Runs every scenario of a release, on one cloud with these agents. */
export function runTable(release: Release, agents: Agents): void {
  const scenarios = SCENARIOS.filter(({ releases }) => releases?.includes(release) ?? true);
  let lab: Lab;
  let cloud: ParityCloud;

  beforeAll(async () => {
    lab = await ParityCloud.lab(release);
    cloud = await ParityCloud.up(lab, release, agents, scenarios);
  });
  afterAll(() => lab?.down());

  for (const { name, alone, run } of scenarios.toSorted((a, b) => Number(!!a.alone) - Number(!!b.alone)))
    test(name, { concurrent: !alone }, ({ onTestFailed }) => {
      // The report comes only after the last scenario, which is minutes away.
      onTestFailed(({ task }) => {
        console.error(`${name}: ${task.result?.errors?.[0]?.message}`);
        cloud.printLogs();
      });
      return run(cloud);
    });
}
