import { expect, test } from "vitest";
import { MOST_HELPERS } from "../../../../plugins/conntrack-helpers/rules.ts";
import type { Routing } from "../../../e2e/port-forwarding/cloud.ts";
import { FTP, scopedCloud } from "../../../e2e/router-extensions/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

const nodeWith = (conntrack_helpers: object[], routing: Routing = "central", host = "n1") =>
  describeNode(scopedCloud(routing, { conntrack_helpers }), { host });

/** The raw table's rules, each after its namespace's prefix and its IP version. */
const rawRules = (...args: Parameters<typeof nodeWith>) =>
  nodeWith(...args)
    .desired.all("chain")
    .filter(({ table }) => table === "raw")
    .flatMap(({ netns, family, rules }) => rules.map((rule) => `${netns?.split("-")[0]} ${family} ${rule}`));

test.each([
  ["a helper that Linux lacks", [{ ...FTP, helper: "ftp -j ACCEPT" }], "is not one of the helpers on offer"],
  ["the wrong protocol", [{ ...FTP, helper: "tftp" }], "does not take tcp"],
  ["two on one port", [FTP, { ...FTP, helper: "sip", name: "other" }], "already has the helper"],
  ["too many", Array.from({ length: MOST_HELPERS + 1 }, (_, at) => ({ ...FTP, port: at + 1 })), "than the limit"],
])("%s is refused", (_, helpers, message) => {
  expect(nodeWith(helpers).errors[0]).toContain(message);
});

test("a rule has the kernel's name, and only the IP versions that the kernel takes", () => {
  const helpers = [
    { protocol: "tcp", port: 1720, helper: "h323" },
    { protocol: "tcp", port: 1723, helper: "pptp" },
  ];
  expect(rawRules(helpers)).toEqual([
    "qrouter 4 -j $cth",
    "qrouter 4 -p tcp -m tcp --dport 1720 -j CT --helper Q.931",
    "qrouter 4 -p tcp -m tcp --dport 1723 -j CT --helper pptp",
    "qrouter 6 -j $cth",
    "qrouter 6 -p tcp -m tcp --dport 1720 -j CT --helper Q.931",
  ]);
  expect(nodeWith(helpers).desired.all("module")).toMatchObject([{ name: "nf_nat_h323" }, { name: "nf_nat_pptp" }]);
});

test("a distributed router's copy helps its own node's floating IPs, and nothing else", () => {
  expect(rawRules([FTP], "distributed").filter((rule) => !rule.startsWith("snat"))).toEqual(
    rawRules([], "distributed"),
  );
  expect(rawRules([FTP], "distributed", "n2").filter((rule) => rule.endsWith("$cth"))).toEqual([
    expect.stringMatching(/^qrouter 4 -i rfp-/),
    "qrouter 4 -s 10.0.1.11/32 -j $cth",
  ]);
});
