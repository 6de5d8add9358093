import { BINARY } from "../e2e/support/lab.ts";
import { type Benchmark, median, milliseconds } from "./measure.ts";

const startOf = (...argv: string[]) =>
  median(21, () =>
    milliseconds(() => {
      if (!Bun.spawnSync(argv).success) throw new Error(`${argv.join(" ")} failed`);
    }),
  );

export default (async () => {
  const baseline = { name: "an empty Node program", value: await startOf("node", "--eval", "0") };
  return [
    { work: "`--version`", ours: await startOf(BINARY, "--version"), baseline, target: { value: 40 } },
    { work: "`--help`, which loads every plugin", ours: await startOf(BINARY, "--help"), baseline },
  ];
}) satisfies Benchmark;
