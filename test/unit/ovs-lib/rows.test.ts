import * as fc from "fast-check";
import { withoutUndefined } from "nucleon/internal";
import { expect, test } from "vitest";
import { MessageSplitter } from "../../../src/ovs-lib/ovsdb-socket.ts";
import { editsFor } from "../../../src/ovs-lib/rows.ts";
import { SEEDED } from "../support/mangle.ts";

const fields = fc.dictionary(
  fc.constantFrom("tag", "fail_mode", "other_config:a", "external_ids:b"),
  fc.constantFrom("x", "y", 5),
);

test("whatever we write into a row, releasing it gives back what it held", () => {
  fc.assert(
    fc.property(fields, fc.array(fields), (found, steps) => {
      let row = { uuid: "u", fields: { ...found } };
      for (const wanted of [...steps, undefined]) {
        row = { uuid: "u", fields: withoutUndefined({ ...row.fields, ...editsFor(row, wanted) }) };
        expect(row.fields).toMatchObject({ ...found, ...wanted });
        expect(editsFor(row, wanted)).toEqual({});
      }
      expect(row.fields).toEqual({ ...found });
    }),
    SEEDED,
  );
});

test("OVSDB's messages are found wherever the stream is cut", () => {
  fc.assert(
    fc.property(
      fc.array(fc.record({ text: fc.string({ unit: fc.constantFrom("{", "}", '"', "\\", "é", "a") }) })),
      fc.integer({ min: 1, max: 9 }),
      (messages, size) => {
        const bytes = Buffer.from(messages.map((message) => JSON.stringify(message)).join(""));
        const splitter = new MessageSplitter();
        const found = [];
        for (let at = 0; at < bytes.length; at += size) found.push(...splitter.push(bytes.subarray(at, at + size)));
        expect(found).toEqual(messages.map((message) => ({ ...message })));
      },
    ),
    SEEDED,
  );
});
