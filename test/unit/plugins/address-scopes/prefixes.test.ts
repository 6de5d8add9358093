import * as fc from "fast-check";
import { networkOf, prefixOf, rangeOf } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { bestFit, common, merged, without } from "../../../../plugins/address-scopes/prefixes.ts";

describe.each([
  [32, (host: number) => `0.0.0.${host}`],
  [128, (host: number) => `fd00::${host.toString(16)}`],
])("among 64 addresses of %i bits", (bits, address) => {
  const cidrs = fc.array(
    fc.tuple(fc.nat(63), fc.nat(5)).map(([host, size]) => networkOf(`${address(host)}/${bits - size}`)),
    { maxLength: 8 },
  );
  const hostsIn = (cidr: string): number[] => {
    const first = Number(rangeOf(cidr).first % 64n);
    return Array.from({ length: 2 ** (bits - prefixOf(cidr)) }, (_, index) => first + index);
  };
  const setOf = (list: string[]) => new Set(list.flatMap(hostsIn));
  const parentOf = (cidr: string) => networkOf(cidr.replace(/\d+$/, String(prefixOf(cidr) - 1)));

  test("a difference and an intersection hold the right ones, each once, in CIDRs that cannot be merged", () => {
    fc.assert(
      fc.property(cidrs, cidrs, (a, b) => {
        const left = without(a, b);
        expect(left.flatMap(hostsIn)).toEqual([...setOf(a).difference(setOf(b))].sort((x, y) => x - y));
        expect(setOf(common(a, b))).toEqual(setOf(a).intersection(setOf(b)));
        expect(new Set(left.map(parentOf)).size).toBe(left.length);
      }),
    );
  });
});

test("the two halves of all addresses merge", () => {
  expect(merged(["128.0.0.0/1", "0.0.0.0/1"])).toEqual(["0.0.0.0/0"]);
  expect(merged(["8000::/1", "::/1"])).toEqual(["::/0"]);
});

test("an allocation takes the smallest block that fits, and of those the first", () => {
  const free = ["10.0.0.0/16", "10.1.0.0/26", "10.2.0.0/24", "10.3.0.0/24"];
  expect([26, 25, 23, 15].map((length) => bestFit(free, length))).toEqual([
    "10.1.0.0/26",
    "10.2.0.0/25",
    "10.0.0.0/23",
    undefined,
  ]);
});
