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

/** The options name the peers that it may compare with. */
export type Benchmark = (options: { neutron: boolean; ovn: boolean }) => Promise<Row[]>;

/** A size of a benchmark, which NUCLEON_BENCH_NAME overrides. */
export function sizeOf(name: string, usual: number): number {
  const size = Number(process.env[`NUCLEON_BENCH_${name}`] ?? usual);
  if (!(size > 0)) throw new Error(`NUCLEON_BENCH_${name} must be a positive number`);
  return size;
}

export const counted = (count: number): string => count.toLocaleString("en");
export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
export const mean = (values: readonly number[]): number => sum(values) / values.length;
export const middle = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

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
  return middle(values);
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
