import * as fc from "fast-check";
import { expect, test } from "vitest";
import { SmallSet } from "../../../src/incremental/small-set.ts";
import { seeded } from "../support/mangle.ts";

test("a small set holds what a Set would, in its order, at any size", () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("add", "add", "delete"), fc.nat(15)), { minLength: 30 });
  fc.assert(
    fc.property(steps, (steps) => {
      const [small, plain] = [new SmallSet<number>(), new Set<number>()];
      for (const [method, item] of steps) {
        const [ours, theirs] = [small[method](item), plain[method](item)];
        if (method === "delete") expect(ours).toBe(theirs);
        expect([small.size, ...small]).toEqual([plain.size, ...plain]);
      }
    }),
    seeded(50),
  );
});
