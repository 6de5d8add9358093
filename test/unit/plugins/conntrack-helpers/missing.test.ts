// Which helpers are set aside when iptables refuses a rule.
import { expect, test } from "vitest";
import { culpritsOf } from "../../../../src/engine/blame.ts";
import { namingDispensable } from "../../../../src/iptables-manager/dispensable.ts";
import { RuleError, TableError } from "../../../../src/iptables-manager/iptables-lib.ts";
import { FTP, scopedCloud, TFTP } from "../../../e2e/router-extensions/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

const cloud = scopedCloud("central", { conntrack_helpers: [FTP, TFTP] });
cloud.routers.push({ name: "other", conntrack_helpers: [{ ...FTP, port: 2121 }] });
const { node, desired } = describeNode(cloud);
const netns = `qrouter-${node.named("routers", "edge").id}`;
const RULE = "-p tcp -m tcp --dport 21 -j CT --helper ftp";

const portsSetAside = (error: Error) =>
  culpritsOf(namingDispensable(error, desired, netns, [RULE]))?.map(({ id }) => node.get("conntrack_helpers", id).port);

test("a refused rule names every router's helpers of that module at once", () => {
  expect(new Set(portsSetAside(new RuleError(4, "raw", "cth", RULE, "no such helper")))).toEqual(new Set([21, 2121]));
});

test("a refused table names only the helpers that were being added to it", () => {
  expect(new Set(portsSetAside(new TableError(4, "raw", "line 9 failed")))).toEqual(new Set([21]));
});

test("another refusal names none", () => {
  expect(portsSetAside(new TableError(4, "nat", "line 9 failed"))).toBeUndefined();
  expect(portsSetAside(new RuleError(4, "raw", "PREROUTING", "-j TRACE", "no such target"))).toBeUndefined();
});
