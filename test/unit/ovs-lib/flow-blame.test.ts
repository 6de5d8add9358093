import { action, flow, flows, output } from "nucleon/internal";
import { expect, test } from "vitest";
import { describesAny } from "../../../src/ovs-lib/flow-blame.ts";
import { compileFlows } from "../../../src/ovs-lib/flow-diff.ts";

const doing = (...actions) => flows("br-int", "owner", [flow(68, 1, {}, actions)]);
const refusing = (...objects) =>
  describesAny(
    "br-int",
    compileFlows(objects, () => 1),
  );

test("a flood list that is refused is cured by leaving out its newest port", () => {
  const [old, newest] = [output("old"), output("newest")];
  const offends = refusing(doing(old, newest));
  expect([offends(doing(old, newest)), offends(doing(old))]).toEqual([true, false]);
});

test("each clause of a flow that joins conjunctions is to blame for it", () => {
  const clauses = [1, 2].map((id) => doing(action(`conjunction(${id},1/2)`)));
  expect(clauses.map(refusing(...clauses))).toEqual([true, true]);
});
