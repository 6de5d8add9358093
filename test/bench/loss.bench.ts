import { changePortsByHand, changePortsByNucleon, countLoss } from "../e2e/faults/loss.ts";
import { exampleCloud } from "../e2e/support/lab.ts";
import { type Benchmark, sizeOf, upTo, withLab } from "./measure.ts";

const ROUNDS = sizeOf("ROUNDS", 20);

export default (() =>
  withLab(exampleCloud(), { apply: true, static: true }, async (lab) => {
    const lost = { ours: { tunnelled: 0, direct: 0 }, control: { tunnelled: 0, direct: 0 } };
    for (const _ of upTo(ROUNDS)) {
      for (const [who, change] of [
        ["ours", changePortsByNucleon],
        ["control", changePortsByHand],
      ] as const) {
        const loss = await countLoss(lab, () => change(lab));
        for (const path of ["tunnelled", "direct"] as const) lost[who][path] += loss[path].lost;
      }
    }
    return (["tunnelled", "direct"] as const).map((path) => ({
      work: `Pings lost, ${path}, while three ports come and go ${ROUNDS} times`,
      ours: lost.ours[path],
      unit: "pings",
      baseline: { name: "bare `ovs-vsctl`", value: lost.control[path] },
    }));
  })) satisfies Benchmark;
