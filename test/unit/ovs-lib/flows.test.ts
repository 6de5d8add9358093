import * as fc from "fast-check";
import {
  cookieOf,
  DROP,
  flow,
  flowKey,
  flows,
  flowText,
  NORMAL,
  output,
  parseFlowDump,
  parseFlowLine,
  resubmit,
} from "nucleon/internal";
import { expect, test } from "vitest";
import { compileFlows, diffFlows } from "../../../src/ovs-lib/flow-diff.ts";
import { mangled, SEEDED } from "../support/mangle.ts";

const DUMP = `OFPST_FLOW reply (OF1.3) (xid=0x2):
 cookie=0x6e75000000000001, duration=3.1s, table=22, n_packets=4, n_bytes=168, priority=1,dl_vlan=1 actions=pop_vlan,output:2
 cookie=0x0, table=20, hard_timeout=300, priority=1,vlan_tci=0x0001/0x0fff actions=output:2
 reset_counts actions=NORMAL
`;

test("a flow reads as its text, with prerequisites first and ports by name", () => {
  expect(
    flowText(
      flow(2, 5, { ipDst: "10.0.0.9/8", protocol: "tcp", inPort: "a", ipSrc: "0.0.0.0/0", dstPort: [0x400, 0xfc00] }, [
        output("b"),
      ]),
    ),
  ).toBe("table=2,priority=5,tcp,nw_dst=10.0.0.0/8,in_port={a},tp_dst=0x400/0xfc00,actions=output:{b}");
  expect(flowText(flow(0, 0, {}, DROP))).toBe("table=0,priority=0,actions=drop");
});

test("a dump gives each flow's cookie, counters and timeout", () => {
  expect(parseFlowDump(DUMP)).toEqual([
    {
      cookie: "0x6e75000000000001",
      table: 22,
      match: "priority=1,dl_vlan=1",
      actions: "pop_vlan,output:2",
      expires: false,
      packets: 4,
      bytes: 168,
    },
    { cookie: "0x0", table: 20, match: "priority=1,vlan_tci=0x0001/0x0fff", actions: "output:2", expires: true },
    { cookie: "0x0", table: 0, match: "priority=32768", actions: "NORMAL", expires: false },
  ]);
});

test("only our own flows are removed, unless the bridge is exclusive", async () => {
  const wanted = compileFlows(
    [flows("br", "x", [flow(0, 1, { inPort: "a" }, [NORMAL]), flow(0, 2, {}, [resubmit(1)])])],
    () => 7,
  );
  const live = parseFlowDump(`${DUMP} cookie=${cookieOf("x")}, priority=1,in_port=7 actions=NORMAL`);
  const normalize = async (specs: string[]) =>
    parseFlowDump(specs.map((spec) => ` ${spec.replace(/,(?=table=|priority=|actions=)/g, " ")}`).join("\n"));
  const [shared, exclusive] = await Promise.all([false, true].map((mode) => diffFlows(wanted, live, mode, normalize)));
  expect(shared.add.map(({ flow }) => flow.match)).toEqual(["priority=2"]);
  expect([shared, exclusive].map(({ remove }) => remove.map(({ table }) => table))).toEqual([[22], [22, 20, 0]]);
});

test("a mangled dump gives flows that have a key, and never a crash", () => {
  fc.assert(
    fc.property(mangled(DUMP), (text) => {
      for (const one of text.split("\n").flatMap((line) => parseFlowLine(line) ?? []))
        expect(flowKey(one)).toContain("priority=");
    }),
    SEEDED,
  );
});
