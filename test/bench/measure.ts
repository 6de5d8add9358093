import { type CloudInput, Lab, type LabOptions, type Machine } from "../e2e/support/lab.ts";

export interface Row {
  work: string;
  ours: number;
  /** By default "ms". */
  unit?: string;
  /** The same work done another way in the same run, in the same unit. */
  baseline?: { name: string; value: number };
  /** The most that is acceptable: a ratio to the baseline, or a value in the row's unit. */
  target?: { ratio?: number; value?: number };
}

/** With `neutron`, it may add rows that compare with Debian's Neutron. */
export type Benchmark = (options: { neutron: boolean }) => Promise<Row[]>;

export const upTo = (count: number): number[] => [...Array(count).keys()];

export async function milliseconds(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The median of several measurements, taken one after another. */
export async function median(runs: number, measure: (run: number) => Promise<number>): Promise<number> {
  const values: number[] = [];
  for (let run = 0; run < runs; run++) values.push(await measure(run));
  return values.sort((a, b) => a - b)[runs >> 1];
}

/** Times a command on a machine, without the cost of getting there. It must succeed. */
export async function timeOn(machine: Machine, argv: readonly string[]): Promise<number> {
  const script = 'start=$EPOCHREALTIME; "$@" >&2 || exit; echo "$start $EPOCHREALTIME"';
  const [start, end] = (await machine.run(["bash", "--norc", "-c", script, "time", ...argv])).split(" ").map(Number);
  return (end - start) * 1000;
}

export async function withLab<T>(cloud: CloudInput | undefined, options: LabOptions, use: (lab: Lab) => Promise<T>) {
  const lab = await Lab.up(cloud, options);
  try {
    return await use(lab);
  } finally {
    await lab.down();
  }
}
