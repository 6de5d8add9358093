import * as fc from "fast-check";
import { expect, test } from "vitest";
import { agents } from "../../../e2e/server/agent-steps.ts";
import { NOBODY, runSteps, type Step } from "../../../e2e/server/conversation.ts";
import { STEPS } from "../../../e2e/server/steps.ts";
import { mangled, SEEDED } from "../../support/mangle.ts";
import { InMemory } from "./in-memory.ts";

const ODD = [null, true, 0, -1, 1.5, 2 ** 40, "", "x", "a b,c", "::", "0.0.0.0/0", "10.0.1.1", "fd00:2::/64", NOBODY];
const NAMES = ["$red", "$blue", "$public", "$red4", "$blue6", "$a", "$edge", "$dvr", "$web", "network:dhcp"];
const odd = fc.constantFrom(...ODD, ...NAMES, [], [null], [[]], {}, [{}]);

/** The value with one of its parts replaced. */
function twisted(value: unknown): fc.Arbitrary<unknown> {
  if (typeof value !== "object" || value === null || Object.keys(value).length === 0) return odd;
  const within = Object.entries(value).map(([key, part]) =>
    twisted(part).map((other) => Object.assign(structuredClone(value), { [key]: other })),
  );
  return fc.oneof({ arbitrary: odd, weight: 1 }, { arbitrary: fc.oneof(...within), weight: 8 });
}

const variantOf = (step: Step) =>
  step.body === undefined
    ? mangled(step.path).map((path) => ({ ...step, path, keep: undefined }))
    : twisted(step.body).map((body) => ({ ...step, body: JSON.stringify(body), keep: undefined }));

const steps = STEPS.filter((step) => !agents.includes(step) && !step.member);
const seeds = Array.from({ length: Math.ceil(SEEDED.numRuns / 300) }, (_, run) => SEEDED.seed + run);

test.each(seeds)("no twisted request fails the server, or stores what cannot be imported (seed %i)", async (seed) => {
  const server = await InMemory.start();
  const mixed = steps.flatMap((step, at) => [
    step,
    ...fc.sample(variantOf(step), { seed: seed * 1000 + at, numRuns: 3 }),
  ]);
  const answers = await runSteps(mixed, ({ method, path, body }) => server.request(method, path, body));
  expect(server.failures).toEqual([]);
  expect(answers.filter(({ status }) => status < 300).length).toBeGreaterThan(200);
  await (await InMemory.start()).import(await server.export());
});
