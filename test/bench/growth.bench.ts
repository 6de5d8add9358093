import { coldApply, floor } from "./floor.ts";
import type { Benchmark } from "./measure.ts";

/** The time for each router at 1,000, over that at 100. */
const growthOf = async (measure: (count: number) => Promise<number>) =>
  (await measure(1000)) / 10 / (await measure(100));

export default (async () => [
  {
    work: "Time per router, 1,000 routers over 100",
    unit: "times",
    ours: await growthOf(coldApply),
    baseline: { name: "bare commands", value: await growthOf(floor) },
    target: { ratio: 1.5 },
  },
]) satisfies Benchmark;
