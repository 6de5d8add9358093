import { coldApply, floor } from "./floor.ts";
import { type Benchmark, median } from "./measure.ts";

export default (async () => [
  {
    work: "Cold `apply`: 50 routers, each with a DHCP network, a gateway and a floating IP",
    ours: await median(3, () => coldApply(50)),
    baseline: { name: "bare commands", value: await median(3, () => floor(50)) },
    target: { ratio: 2 },
  },
]) satisfies Benchmark;
