import { expect, test } from "vitest";
import { nearest } from "../../../src/util/text.ts";

test.each([
  ["br-itn", "br-int"],
  ["br-tnu", "br-tun"],
  ["BR-INT", "br-int"],
  ["br-e", "br-ex"],
  ["tun", "br-tun"],
  ["something", undefined],
  ["", undefined],
])("%j is taken for %j", (typed, meant) => {
  expect(nearest(typed, ["br-tun", "br-ex", "br-int"])).toBe(meant);
});
