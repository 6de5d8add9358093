import { afterEach, expect, test, vi } from "vitest";
import { atSilentHosts } from "../../../../plugins/site/trace/links.ts";

afterEach(() => vi.restoreAllMocks());

/** n1 is asked once a second about n2, which takes no login. */
async function verdictOf(by: string, answers: boolean[]) {
  let asked = 0;
  vi.spyOn(Date, "now").mockImplementation(() => asked * 1000);
  const nodes = { health: async () => ({ peers: [{ name: "n2", by, up: answers[asked++] }] }) };
  const { verdict } = await atSilentHosts(nodes, "n1", "port web2", [{ name: "n2", error: new Error("no login") }]);
  return verdict;
}

test.each([
  ["has just died, before BFD says so", "bfd", [true, true, false], "dropped"],
  ["keeps answering BFD", "bfd", [true, true, true], "unknown"],
  ["has BFD just coming up", "bfd", [false, true, true], "unknown"],
  ["loses one ping", "ping", [false, true, false], "unknown"],
  ["answers no ping", "ping", [false, false, false], "dropped"],
])("a packet for a host that %s", async (_, by, answers, verdict) => {
  expect(await verdictOf(by, answers)).toBe(verdict);
});
