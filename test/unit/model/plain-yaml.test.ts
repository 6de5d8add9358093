import * as fc from "fast-check";
import { Problems, parseDocuments, parsePlain, YAML_OPTIONS } from "nucleon";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { seeded } from "../support/mangle.ts";

const scalar = fc.oneof(
  fc.constantFrom("10.0.1.0/24", "fa:16:3e:00:01:10", "2001:db8::", "1e3", "007", "0x10", "no", "~", "", "a: b", "# c"),
  fc.string(),
  fc.integer(),
  fc.boolean(),
  fc.constant(null),
);
const key = fc.constantFrom("name", "provider:network_type", "binding:host_id", "cidr");
const cloud = fc.record(
  { ports: fc.array(fc.dictionary(key, fc.oneof(scalar, fc.array(scalar)), { noNullPrototype: true })) },
  { noNullPrototype: true },
);

test("what the quick parser takes, it reads as the library does", () => {
  let taken = 0;
  const writers = [stringify, JSON.stringify, (data) => stringify(data, { collectionStyle: "flow" })];
  fc.assert(
    fc.property(cloud, fc.constantFrom(...writers), (data, write) => {
      const text = write(data);
      const quick = parsePlain(text);
      if (quick === undefined) return;
      taken++;
      expect(quick).toEqual(parse(text, YAML_OPTIONS));
    }),
    seeded(500),
  );
  expect(taken).toBeGreaterThan(100);
});

test.each([
  ["a key that stands twice", "a: 1\nb: 2\na: 3\n"],
  ["a key that stands twice in JSON", '{"a":1,"a":2}'],
  ["a file that was cut off", '{"a": [1, 2'],
  ["a number that would lose its spelling", "a: [1, 1.10]\n"],
  ["a merge", "a: &x { b: 1 }\nc: { <<: *x }\n"],
  ["a second document", "a: 1\n---\nb: 2\n"],
])("it leaves %s to the library", (_, text) => {
  expect(parsePlain(text)).toBeUndefined();
});

test("a field of a large file still has its line", () => {
  const text = stringify({ ports: Array.from({ length: 5000 }, (_, index) => ({ name: `port${index}` })) });
  expect(parsePlain(text)).toBeDefined();
  const [document] = parseDocuments(text, "cloud.yaml", new Problems()) ?? [];
  expect(document.at(["ports", 4000, "name"])).toBe("cloud.yaml:4002:11 ports[4000].name");
});

test.each([0, 70_000])("words that only look like numbers stay as written, in a file of %i bytes more", (padding) => {
  for (const word of ["007", "1.10", "1e5", "0x10", "+1", "-0", ".5", "12345678901234567890123456789012"]) {
    const text = `name: ${word}\nmtu: 1400\npad: x${"x".repeat(padding)}\n`;
    expect(parseDocuments(text, "cloud.yaml", new Problems())?.[0].data).toMatchObject({ name: word, mtu: 1400 });
  }
});
