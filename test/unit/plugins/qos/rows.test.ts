// The QoS and Queue rows on a fake switch: ours, and those that Neutron's agent has left.
import { emptyModel, type Feature } from "nucleon/internal";
import { expect, test } from "vitest";
import { example } from "../../engine/clouds.ts";
import { FakeNode } from "../../support/fake-host/node.ts";

function assured() {
  const cloud = example();
  cloud.qos_policies = [{ name: "assured", rules: [{ type: "minimum_bandwidth", min_kbps: 5 }] }];
  cloud.networks[0].qos_policy_id = "assured";
  return cloud;
}

const rowsOf = ({ host }: FakeNode): number[] =>
  ["QoS", "Queue"].map((table) => host.switch.database.tables[table].length);

test.each<[string, (node: FakeNode) => Promise<unknown>]>([
  ["a teardown", (node) => node.teardown()],
  [
    "a release",
    (node) => {
      node.host.switch.restart();
      return node.change({ disown: emptyModel });
    },
  ],
])("%s leaves no queue", async (_, leave) => {
  const node = new FakeNode();
  await node.apply(assured());
  expect([rowsOf(node), await node.drift()]).toEqual([[1, 2], []]);
  await leave(node);
  expect(rowsOf(node)).toEqual([0, 0]);
});

test("Neutron's rows and policing go, and another program's row stays", async () => {
  const successor: Feature = { name: "successor", render: () => [{ kind: "neutron-qos", bridge: "br-int" }] };
  const node = new FakeNode({ vms: ["web1"], features: [successor] });
  const labelled = (labels: object) => ({ external_ids: ["map", Object.entries(labels)] });
  const insert = (table: string, name: string, row: object) => ({ op: "insert", table, "uuid-name": name, row });
  const queue = labelled({ type: "bandwidth_limit", "queue-num": "0" });
  node.host.switch.transact([
    insert("Queue", "held", queue),
    insert("Queue", "loose", queue),
    insert("QoS", "theirs", {
      ...labelled({ _type: "bandwidth_limit" }),
      queues: ["map", [[0, ["named-uuid", "held"]]]],
    }),
    insert("QoS", "other", labelled({ "vm-id": "libvirt" })),
    { op: "update", table: "Interface", row: { ingress_policing_rate: 10 } },
  ]);
  await node.apply(example());
  expect([rowsOf(node), await node.drift()]).toEqual([[1, 0], []]);
  const vifs = node.host.switch.database.tables.Interface.filter((row) => String(row.external_ids).includes("web1"));
  expect(vifs).toMatchObject([{ ingress_policing_rate: 0 }]);
});
