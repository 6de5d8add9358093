// A router on br-router has no namespace, so flows count for its floating IPs.
import {
  type CounterSource,
  DROP,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  type Node,
  ownerOf,
  type Router,
  resubmit,
  setRegister,
} from "nucleon/internal";
import { ROUTER_BRIDGE, ROUTER_REGISTER, RouterTable, routerNumber } from "../vpc/index.ts";
import { labelsOf } from "./points.ts";
import type { MeteringLabel } from "./resources.ts";
import { selectorsOf } from "./rules.ts";

export const MeterTable = { METER_RULES_OUT: 22, METER_RULES_IN: 23, METER_COUNT: 24 } as const;

const TABLES = {
  egress: { entry: RouterTable.METER_OUT, rules: MeterTable.METER_RULES_OUT },
  ingress: { entry: RouterTable.METER_IN, rules: MeterTable.METER_RULES_IN },
};

/** The register that identifies the router and label being evaluated. */
const COUNTER = "reg8";

const counterNumber = (node: Node, router: Router, label: MeteringLabel): number =>
  node.allocator.number({ name: "meter-counter", min: 1, max: 2 ** 31 }, `${router.id}/${label.id}`) as number;

export const flowCounter = (node: Node, router: Router, label: MeteringLabel): CounterSource => ({
  bridge: ROUTER_BRIDGE,
  filter: `table=${MeterTable.METER_COUNT},${COUNTER}=${counterNumber(node, router, label)}`,
});

/** One label's rules and counter. These tables are subroutines, so a flow without actions drops nothing. */
function* labelFlows(node: Node, label: MeteringLabel, counter: number): Iterable<Flow> {
  for (const { direction, source, destination, excluded } of selectorsOf(node, label, 4)) {
    const match = { protocol: "ip", [COUNTER]: counter, ipSrc: source, ipDst: destination } as const;
    const table = TABLES[direction].rules;
    yield excluded ? flow(table, 2, match, DROP) : flow(table, 1, match, [resubmit(MeterTable.METER_COUNT)]);
  }
  yield flow(MeterTable.METER_COUNT, 1, { [COUNTER]: counter }, DROP);
}

export function* meterFlows(node: Node, router: Router): Iterable<FlowsObject> {
  const counters = labelsOf(node, router).map((label) => ({ label, number: counterNumber(node, router, label) }));
  if (counters.length === 0) return;
  const turns = Object.values(TABLES).map(({ entry, rules }) =>
    flow(
      entry,
      1,
      { [ROUTER_REGISTER]: routerNumber(node, router) },
      counters.flatMap(({ number }) => [setRegister(COUNTER, number), resubmit(rules)]),
    ),
  );
  yield flows(ROUTER_BRIDGE, ownerOf("routers", router), turns);
  for (const { label, number } of counters)
    yield flows(ROUTER_BRIDGE, ownerOf("metering_labels", label), labelFlows(node, label, number));
}
