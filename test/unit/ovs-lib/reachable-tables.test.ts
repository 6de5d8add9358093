import { parseFlowDump, reachableTables } from "nucleon/internal";
import { expect, test } from "vitest";

const reachable = (...flows: string[]) => reachableTables(parseFlowDump(flows.join("\n")));

test("every way from table 0 counts, and none from a table that nothing leads to", () => {
  expect(
    reachable(
      "table=0, priority=1 actions=resubmit(,5),goto_table:7",
      "table=5, priority=1,ip actions=ct(table=9,zone=1)",
      "table=9, priority=1 actions=clone(resubmit(3,11))",
      "table=20, priority=1 actions=resubmit(,21)",
    ),
  ).toEqual(new Set([0, 5, 7, 9, 11]));
});

test("a group may lead anywhere", () => {
  expect(reachable("table=0, priority=1 actions=group:1")).toBeUndefined();
});
