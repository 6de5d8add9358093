import * as fc from "fast-check";
import ipaddr from "ipaddr.js";
import {
  contains,
  eui64,
  familyOf,
  hostRangeOf,
  ipFromNumber,
  ipToNumber,
  networkOf,
  parseIp,
  parseMac,
  parsePrefixed,
} from "nucleon/internal";
import { expect, test } from "vitest";
import { SEEDED } from "../support/mangle.ts";

test.each([
  ["2001:0DB8:0000:0000:0000:0000:0000:0001", "2001:db8::1"],
  ["10.0.0.1", "10.0.0.1"],
  ["010.0.0.1", undefined],
  ["10.1", undefined],
  ["fe80::1%eth0", undefined],
])("the address %s is %s", (text, plain) => expect(parseIp(text)).toBe(plain));

test.each(["FA:16:3E:00:01:0A", "fa-16-3e-00-01-0a", "fa16.3e00.010a"])("%s is the plain MAC", (text) =>
  expect(parseMac(text)).toBe("fa:16:3e:00:01:0a"),
);

test("a prefix is no longer than its family's addresses", () => {
  expect(["10.0.0.5/24", "10.0.0.5", "10.0.0.0/33", "::/129", "10.0.0.0/"].map(parsePrefixed)).toEqual([
    "10.0.0.5/24",
    "10.0.0.5/32",
    undefined,
    undefined,
    undefined,
  ]);
});

test.each([
  ["10.0.0.0/24", "10.0.0.1", "10.0.0.254"],
  ["10.0.0.0/31", "10.0.0.0", "10.0.0.1"],
  ["10.0.0.7/32", "10.0.0.7", "10.0.0.7"],
  ["2001:db8::/126", "2001:db8::1", "2001:db8::3"],
])("the hosts of %s run from %s to %s", (cidr, first, last) =>
  expect(hostRangeOf(cidr)).toEqual({ first: ipToNumber(first), last: ipToNumber(last) }),
);

test("a SLAAC address follows from the MAC", () =>
  expect(eui64("2001:db8:1::/64", "fa:16:3e:44:ab:97")).toBe("2001:db8:1:0:f816:3eff:fe44:ab97"));

test("any address survives being a number, and lies in its own network", () => {
  fc.assert(
    fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), fc.nat(32), (text, length) => {
      const ip = parseIp(text) as string;
      expect(ipFromNumber(ipToNumber(ip), familyOf(ip))).toBe(ip);
      expect(contains(networkOf(`${ip}/${length}`), ip)).toBe(true);
    }),
    SEEDED,
  );
});

test("IPv4 arithmetic agrees with ipaddr.js", () => {
  fc.assert(
    fc.property(fc.ipV4(), fc.nat(32), fc.nat(31), (ip, length, bit) => {
      const cidr = `${ip}/${length}`;
      const other = ipFromNumber(ipToNumber(ip) ^ (1n << BigInt(bit)), 4);
      expect(networkOf(cidr)).toBe(`${ipaddr.IPv4.networkAddressFromCIDR(cidr)}/${length}`);
      expect(contains(cidr, other)).toBe(ipaddr.parse(other).match(ipaddr.parseCIDR(cidr)));
    }),
    SEEDED,
  );
});
