import { EXAMPLE } from "../e2e/support/lab.ts";
import { afterRestart, guestWiredIn, watching } from "./daemon.ts";
import { type Benchmark, withLab } from "./measure.ts";

export default (() =>
  withLab(EXAMPLE, { apply: true, static: true }, (lab) =>
    watching(lab.on("n1"), EXAMPLE, async () => {
      const n1 = lab.on("n1");
      for (let run = 0; run < 5; run++) await n1.nucleon(`port add vm${run} --network web`);
      return [
        {
          work: "`apply --watch` on the example cloud: a guest wired in",
          ours: await guestWiredIn(n1),
          target: { value: 100 },
        },
        {
          work: "Traffic back after the switch is",
          ours: await afterRestart(n1, "edge", "10.0.2.10"),
          target: { value: 1000 },
        },
      ];
    }),
  )) satisfies Benchmark;
