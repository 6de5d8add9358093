import { coldApply, floor } from "./floor.ts";
import { type Benchmark, counted, sizeOf } from "./measure.ts";

const FEW = Math.ceil(sizeOf("MANY_ROUTERS", 500) / 10);
const MANY = 10 * FEW;

/** The time for each router among many, over that among few. */
const growthOf = async (measure: (count: number) => Promise<number>) =>
  (await measure(MANY)) / 10 / (await measure(FEW));

export default (async () => [
  {
    work: `Time per router of a cold \`apply\`, ${counted(MANY)} routers over ${FEW}`,
    unit: "times",
    ours: await growthOf(coldApply),
    baseline: { name: "bare commands", value: await growthOf(floor) },
    target: { ratio: 1.5 },
  },
]) satisfies Benchmark;
