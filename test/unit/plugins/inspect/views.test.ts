import { expect, test } from "vitest";
import { checkSysctls } from "../../../../plugins/inspect/doctor/sysctls.ts";
import { DRAWINGS } from "../../../../plugins/inspect/drawings.ts";
import type { Topology } from "../../../../plugins/inspect/topology.ts";

const name = 'a"] --> <b> \\ #1';
const topology: Topology = {
  host: "n1",
  elements: [
    { id: "bridge/br-int", kind: "bridge", name: "br-int", details: [] },
    { id: `guest/${name}`, kind: "guest", name, details: [] },
  ],
  links: [{ from: "bridge/br-int", to: `guest/${name}`, device: "tap1", details: ["tag 1"] }],
};

test("a name stays text in every drawing", () => {
  expect(DRAWINGS.tree(topology)).toContain(`tap1 → guest ${name} (tag 1)`);
  expect(DRAWINGS.mermaid(topology)).toContain('e1["a#34;] --#62; #60;b#62; \\ #35;1"]');
  expect(DRAWINGS.dot(topology)).toContain('label="a\\"] --> <b> \\\\ #1"]');
});

test("a sysctl below its minimum gets a cure with room to grow, and one that the kernel lacks is passed over", () => {
  const minimums = ["a/low", "a/enough", "a/absent"].map((key) => ({ key, least: 300, consequence: "it breaks" }));
  expect(checkSysctls(minimums, new Map(Object.entries({ "a/low": "299", "a/enough": "300" })))).toMatchObject([
    { subject: "a.low", status: "warning", cure: expect.stringContaining("sysctl -w a.low=1024") },
    { subject: "a.enough", status: "ok" },
  ]);
});
