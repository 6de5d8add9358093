import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { describeProblem, Problems, parseDocuments, readInput, toYaml, YAML_OPTIONS } from "nucleon/internal";
import { afterAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { seeded } from "../support/mangle.ts";

function read(text: string) {
  const problems = new Problems();
  const documents = parseDocuments(text, "f", problems);
  return { data: documents?.[0]?.data, documents, error: problems.errors.map(describeProblem).join() };
}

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

test("what any writer wrote is read back, and the library behind `pin` reads the same", () => {
  const writers = [stringify, JSON.stringify, toYaml, (data) => stringify(data, { collectionStyle: "flow" })];
  fc.assert(
    fc.property(cloud, fc.constantFrom(...writers), (data, write) => {
      const text = write(data);
      expect([read(text).data, parse(text, YAML_OPTIONS)]).toEqual([data, data]);
    }),
    seeded(500),
  );
});

describe.each([0, 70_000])("with %i bytes of padding", (padding) => {
  const padded = (text: string) => read(`${text}\nx-pad: x${"x".repeat(padding)}\n`);

  test("words that only look like numbers, booleans or dates stay as written", () => {
    for (const word of ["007", "1.10", "1e5", "0x10", "+1", "-0", ".5", "1".repeat(32), "no", "2024-01-02", "12:30"])
      expect(padded(`name: ${word}\nmtu: 1400`).data).toMatchObject({ name: word, mtu: 1400 });
  });

  test.each([
    ["a: [True, false, ~, null, -3]", [true, false, null, null, -3]],
    ["x: &x { b: 1, c: 1 }\na: { c: 2, <<: *x }", { b: 1, c: 2 }],
    ["a: [\n  1,\n]", [1]],
    ["a: !!str 1", "1"],
  ])("%j is read", (text, a) => expect(padded(text).data).toMatchObject({ a }));

  test.each([
    ["a: 1\nb: 2\na: 3", 'f:3:1: duplicate key "a"'],
    ["p: {security_groups:[], security_groups: [g]}", 'f:1:25: duplicate key "security_groups"'],
    ['p: {"binding:host_id":1,"binding:host_id":2}', 'f:1:25: duplicate key "binding:host_id"'],
    ["a:\n  - ! -s 10.0.0.0/8 -j DROP", "f:2:28: unknown tag !"],
    ["a: !include b.yaml", "unknown tag !<!include>"],
  ])("%j is refused", (text, complaint) => expect(padded(text).error).toContain(complaint));
});

test("a field of a large file, in any document, has its line", () => {
  const text = stringify({ ports: Array.from({ length: 5000 }, (_, index) => ({ name: `port${index}` })) });
  expect(read(`a: 1\n---\n${text}`).documents?.[1].at(["ports", 4000, "name"])).toBe("f:4004:11 ports[4000].name");
});

test("a no-break space is named where it breaks the file, and is text elsewhere", () => {
  expect(read("a: 1\nb:\u00a02\nc: 3\n").error).toContain("f:2:3: has a no-break space");
  expect(read("a:\n  b:\u00a02\n").documents?.[0].at(["a"])).toBe("f:2:3 a (the line has a no-break space)");
  expect(read("a: Note:\u00a0b").data).toEqual({ a: "Note:\u00a0b" });
});

test("nesting is refused past 64 levels", () => {
  const brackets = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
  const indented = (depth: number) => Array.from({ length: depth }, (_, at) => `${" ".repeat(at)}a:\n`).join("");
  for (const text of [brackets(64), indented(64)]) expect(read(text).error).toBe("");
  for (const text of [brackets(65), indented(65), brackets(1_000_000), "a: &a [*a]"])
    expect(read(text).error).toContain("limit of 64 levels");
});

test("aliases serve 20,000 ports, and are refused when they multiply", () => {
  const ports = read(`x: &x { network_id: a, shared: true }\nports:\n${"- { <<: *x, name: p }\n".repeat(20_000)}`);
  expect(ports.data).toHaveProperty("ports.19999", { network_id: "a", shared: true, name: "p" });
  const levels = Array.from({ length: 30 }, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]\n`);
  for (const text of [`a0: &a0 x\n${levels.join("")}`, `a: &a ${"x".repeat(1 << 20)}\nb: [${"*a, ".repeat(100)}]`])
    expect(read(text).error).toContain("with its aliases written out");
});

describe("bytes become text", () => {
  const folder = mkdtempSync(join(tmpdir(), "nucleon-text-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  const textOf = (bytes: Buffer): string => {
    writeFileSync(join(folder, "f"), bytes);
    return readInput(join(folder, "f"));
  };
  const marked = "\ufeffa: 1\r\nb: café\r\n";

  test("by their byte order mark", () => {
    for (const bytes of [Buffer.from(marked), Buffer.from(marked, "utf16le"), Buffer.from(marked, "utf16le").swap16()])
      expect(textOf(bytes)).toBe("a: 1\nb: café\n");
  });

  test("with a replacement character that was really written", () => {
    expect(textOf(Buffer.from("description: caf\ufffd\n"))).toBe("description: caf\ufffd\n");
  });

  test("and are never guessed at", () => {
    expect(() => textOf(Buffer.from(marked.slice(1), "latin1"))).toThrow("f:2: is not UTF-8 text");
  });
});

test("YAML that is printed hides no bidi character, and reads back the same", () => {
  const data = { name: "a\u202eb", description: "one\ntwo \u2066", mtu: 1400, shared: true, host: null };
  const text = toYaml(data);
  expect(text).toMatch(/^[\n -~]*$/);
  expect(parseDocuments(text, "f", new Problems())[0].data).toEqual(data);
});
