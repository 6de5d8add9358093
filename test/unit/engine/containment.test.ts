import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { noFacts, Problems, render } from "nucleon/internal";
import { expect, test } from "vitest";
import { findCulprits } from "../../../src/engine/blame.ts";
import { Containment } from "../../../src/engine/containment.ts";
import { Ledger } from "../../../src/model/ledger.ts";
import { omit } from "../../../src/model/omit.ts";
import { describeNode, engine } from "../support/cloud.ts";
import { SEEDED } from "../support/mangle.ts";

const { model, node } = describeNode(readFileSync("examples/cloud.yaml", "utf8"));
const renderCloud = (cloud) =>
  render(
    engine.features,
    engine.nodeOf({ model: { ...model, cloud }, config: node.config }, noFacts(), new Problems()),
  );
const refs = Object.entries(model.cloud).flatMap(([collection, all]) =>
  collection === "hosts" ? [] : all.map(({ id }) => ({ collection, id })),
);

test("bisection finds exactly the failing resources", () => {
  const suspects = [...Array(50).keys()];
  fc.assert(
    fc.property(fc.subarray(suspects), (guilty) => {
      const found = findCulprits(suspects, (left) => guilty.every((one) => left.includes(one)));
      expect(found.toSorted((a, b) => a - b)).toEqual(guilty);
    }),
    SEEDED,
  );
  expect(findCulprits(suspects, () => false)).toBeUndefined();
});

test("whatever is left out, the rest can be rendered", () => {
  fc.assert(
    fc.property(fc.subarray(refs), (left) => {
      expect(renderCloud(omit(model.cloud, left)).all("bridge")).toHaveLength(3);
    }),
    SEEDED,
  );
});

const crashingOn = (isBad) => (cloud) => {
  if (cloud.ports.some(isBad) || cloud.subnets.some(isBad)) throw new TypeError("odd");
  return renderCloud(cloud);
};
const containment = (ledger = new Ledger(), cloud = model.cloud) =>
  new Containment(cloud, ledger, { stored: model.cloud, retries: "due", tolerant: true });

test("a subnet takes its ports along, and is tried again as soon as it changes", () => {
  const ledger = new Ledger();
  const first = containment(ledger);
  expect(
    first.absorbCrash(
      new TypeError("odd"),
      crashingOn(({ name }) => name === "db-v4"),
    ),
  ).toBe(true);
  expect(first.warnings).toEqual(["subnet db-v4 is set aside: odd"]);
  expect(first.without(model.cloud).ports.flatMap(({ name }) => name || [])).toEqual(["web1", "web2"]);

  expect(containment(ledger).warnings).toEqual(first.warnings);
  const subnets = model.cloud.subnets.map((subnet) => ({ ...subnet, description: "corrected" }));
  expect(containment(ledger, { ...model.cloud, subnets }).setAside).toEqual([]);
});

test("a fault that takes in many resources that have not changed is the node's, and removes nothing", () => {
  const all = containment();
  expect(
    all.absorbCrash(
      new TypeError("odd"),
      crashingOn(({ mac_address }) => mac_address),
    ),
  ).toBe(false);
  expect(all.without(model.cloud)).toBe(model.cloud);
});
