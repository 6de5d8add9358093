// A distributed router between address scopes, with the direct way out.
import { expect } from "vitest";
import { waitFor } from "../../../e2e/support/lab.ts";
import { OUTSIDE } from "../cloud.ts";
import { ScopedCloud } from "../scoped-cloud.ts";
import type { Part } from "./witness.ts";

const NEUTRONS_MARKS = "0xffff0000";
const OUR_RULES = /0x80000000|-hairpin|-scope -i \S+ -o/;

export const scopes: Part = {
  name: "a router between address scopes",
  async build(cloud) {
    const scoped = await new ScopedCloud(cloud, true, 132).build();
    const { on, ip, floating } = scoped;
    const router = scoped.id("router");
    await scoped.check();
    const directWay = () =>
      cloud.on("n2").sh(`ip -n qrouter-${router} -4 rule show | grep ^80000: || true
        ip -n fip-${cloud.id.public} route show root 10.0.0.0/8 | cut -d' ' -f1-5`);
    const rules = () =>
      cloud.on("n1").sh(`for ns in qrouter snat; do for save in iptables-save ip6tables-save; do
        ip netns exec $ns-${router} $save; done; done`);
    const asNeutronMadeIt = await directWay();
    expect(asNeutronMadeIt).toContain("from 10.132.1.0/24 lookup 16");
    expect(await rules()).toContain(NEUTRONS_MARKS);
    return {
      // None that leaves its scope by SNAT or to a neighbour: Neutron's agent may end those when it starts.
      streams: [
        [on("open1"), OUTSIDE, 80],
        [cloud.on("outside"), ip("open1"), 80],
        [cloud.on("outside"), floating, 80],
      ],
      pings: [[on("open1"), OUTSIDE]],
      async takenOver() {
        await scoped.check();
        expect(await directWay()).toBe(asNeutronMadeIt);
        expect(await rules()).not.toContain(NEUTRONS_MARKS);
        expect(await rules()).toMatch(OUR_RULES);
      },
      async givenBack() {
        await waitFor(async () => !OUR_RULES.test(await rules()), "Neutron's rules to replace ours", 120);
        await scoped.check();
        expect(await directWay()).toBe(asNeutronMadeIt);
      },
    };
  },
};
