import type { Background } from "../../e2e/support/lab.ts";
import { middle, upTo } from "../measure.ts";
import { cpuOf, untilAtRest } from "../usage.ts";
import type { DummySwitch } from "./dummy-switch.ts";
import { type Path, requireShut, untilPassing } from "./traffic.ts";

/** In milliseconds. */
export interface Cost {
  time: number;
  cpu: number;
}

/** The paths that a change opens, and the act that makes it. */
export type Change = [paths: Path[], act: () => unknown];

/** Measures what changes cost the programs that run a node. */
export class Trial {
  constructor(
    private readonly dummy: DummySwitch,
    private readonly system: { readonly programs: Background[] },
    private readonly runs: number,
  ) {}

  get cpu(): number {
    return cpuOf(...this.system.programs);
  }

  /** The time ends when packets pass, and the CPU time when the programs are at rest. */
  async cost(paths: readonly Path[], act: () => unknown, cpuBefore = this.cpu): Promise<Cost> {
    const time = await untilPassing(this.dummy, paths, act);
    await untilAtRest(this.system.programs);
    return { time, cpu: this.cpu - cpuBefore };
  }

  /** The median time, and the mean CPU time. That includes the pauses, so that no work hides by being put off. */
  async repeated(changeOf: (run: number) => Change): Promise<Cost> {
    const before = this.cpu;
    const times: number[] = [];
    for (const run of upTo(this.runs)) {
      const [paths, act] = changeOf(run);
      await requireShut(this.dummy, paths);
      times.push((await this.cost(paths, act)).time);
    }
    return { time: middle(times), cpu: (this.cpu - before) / this.runs };
  }
}
