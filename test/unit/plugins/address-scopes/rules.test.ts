import { expect, test } from "vitest";
import { scopeOfNetwork } from "../../../../plugins/address-scopes/index.ts";
import { describeNode } from "../../support/cloud.ts";

const SAVED_POOL = "6f1f0b3c-5d0e-4c57-9d0a-0c2f5a1b7e11";

const pool = (name: string, prefixes: string[], more: object = {}) => ({ name, prefixes, ...more });
const subnet = (network_id: string, cidr: string, subnetpool_id?: string, more: object = {}) => ({
  network_id,
  cidr,
  subnetpool_id,
  enable_dhcp: false,
  ...more,
});

const read = (subnetpools: object[], subnets: object[] = []) =>
  describeNode({
    address_scopes: ["red", "blue"].map((name) => ({ name, ip_version: 4 })),
    networks: ["a", "b"].map((name) => ({ name, "provider:network_type": "local" })),
    subnetpools,
    subnets,
  });

const TEN = pool("ten", ["10.0.0.0/16"], { address_scope_id: "red", max_prefixlen: 26 });
const ELEVEN = pool("eleven", ["11.0.0.0/16"], { address_scope_id: "red" });

test("a pool's prefixes are merged, and its lengths follow from its IP version", () => {
  const { node, errors } = read([pool("four", ["10.1.0.0/16", "10.0.0.0/16"]), pool("six", ["fd00::/48"])]);
  expect(errors).toEqual([]);
  expect(node.cloud.subnetpools).toMatchObject([
    { prefixes: ["10.0.0.0/15"], ip_version: 4, min_prefixlen: 8, default_prefixlen: 8, max_prefixlen: 32 },
    { ip_version: 6, min_prefixlen: 64, default_prefixlen: 64, max_prefixlen: 128 },
  ]);
});

test("a network is in the scope of its subnets' pools, which may be several, or the default", () => {
  const { node, errors } = read(
    [TEN, ELEVEN, pool("again", ["10.0.0.0/16"], { address_scope_id: "blue", is_default: true })],
    [
      subnet("a", "10.0.1.0/24", "ten"),
      subnet("a", "11.0.1.0/24", "eleven"),
      subnet("a", "fd00::/64"),
      subnet("b", "10.0.1.0/24", undefined, { use_default_subnetpool: true }),
    ],
  );
  const scopeOf = (network: string, family: 4 | 6) =>
    node.lookup("address_scopes", scopeOfNetwork(node, node.requireNamed("networks", network).id, family))?.name;
  expect(errors).toEqual([]);
  expect([scopeOf("a", 4), scopeOf("a", 6), scopeOf("b", 4)]).toEqual(["red", undefined, "blue"]);
});

test("a saved subnet's pool has no effect in a file without pools", () => {
  const { node, errors, warnings } = read([], [subnet("a", "10.0.1.0/24", SAVED_POOL)]);
  expect(errors).toEqual([]);
  expect(warnings.join()).toContain(`subnetpool_id ${SAVED_POOL} has no effect`);
  expect(node.cloud.subnets[0].subnetpool_id).toBeUndefined();
});

const many = Array.from({ length: 1001 }, (_, index) => `10.${index >> 7}.${(index & 127) * 2}.0/24`);
const inTen = (cidr: string, network = "a") => subnet(network, cidr, "ten");

test.each<[string, object[], object[]?]>([
  ["prefixes: is empty", [pool("p", [])]],
  ["fd00::/48 is not IPv4", [pool("p", ["10.0.0.0/8", "fd00::/48"])]],
  ["more entries than the limit of 1000", [pool("p", many)]],
  ["33 is longer than an IPv4 address", [{ ...TEN, max_prefixlen: 33 }]],
  ["27 is above max_prefixlen 26", [{ ...TEN, min_prefixlen: 27 }]],
  ["27 is not from 8 to 26", [{ ...TEN, default_prefixlen: 27 }]],
  ["red is for IPv4, and the pool for IPv6", [{ ...TEN, prefixes: ["fd00::/48"], max_prefixlen: 64 }]],
  ["10.0.8.0/24 is also in subnetpool ten", [TEN, { ...ELEVEN, prefixes: ["10.0.8.0/24"] }]],
  ["is the default for IPv4 already", [TEN, ELEVEN].map((one) => ({ ...one, is_default: true }))],
  ["is not within the prefixes of subnetpool ten", [TEN], [inTen("10.1.0.0/24")]],
  ["is a /27, and subnetpool ten gives out /8 to /26", [TEN], [inTen("10.0.0.0/27")]],
  ["subnetpool ten is for IPv4", [TEN], [inTen("fd00::/64")]],
  [
    "10.0.3.0/24 overlaps 10.0.0.0/22",
    [TEN],
    [inTen("10.0.0.0/22"), inTen("10.0.1.0/24", "b"), inTen("10.0.3.0/24", "b")],
  ],
  ["of the same network is from no pool", [TEN], [inTen("10.0.0.0/24"), subnet("a", "11.0.0.0/24")]],
  [
    "is in address scope blue",
    [TEN, { ...ELEVEN, address_scope_id: "blue" }],
    [inTen("10.0.0.0/24"), subnet("a", "11.0.0.0/24", "eleven")],
  ],
  ["no IPv4 pool is the default", [TEN], [subnet("a", "10.0.0.0/24", undefined, { use_default_subnetpool: true })]],
  ["cidr: is required", [TEN], [{ network_id: "a", subnetpool_id: "ten" }]],
  ['there is no subnetpool "ten"', [], [inTen("10.0.0.0/24")]],
  [`there is no subnetpool "${SAVED_POOL}"`, [TEN], [subnet("a", "10.0.0.0/24", SAVED_POOL)]],
])("a file is refused: %s", (message, pools, subnets) => {
  expect(read(pools, subnets).errors.join("\n")).toContain(message);
});
