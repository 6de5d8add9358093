import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { FakeNode } from "../support/fake-host/node.ts";

/** The MAC that web1 has in the edited cloud. */
export const NEW_MAC = "fa:16:3e:00:01:99";

export const example = () => parse(readFileSync("examples/cloud.yaml", "utf8"));

/** The example with one network fewer, and a second router on a new one: things are made, changed and removed. */
export function edited() {
  const cloud = example();
  const isKept = ({ name }) => !name.startsWith("db");
  cloud.networks = [...cloud.networks.filter(isKept), { name: "lab", "provider:segmentation_id": 300 }];
  cloud.subnets = [...cloud.subnets.filter(isKept), { name: "lab-v4", network_id: "lab", cidr: "10.0.3.0/24" }];
  cloud.ports = cloud.ports.filter(isKept);
  cloud.ports[0].mac_address = NEW_MAC;
  cloud.routers[0].interfaces = ["web-v4"];
  cloud.routers.push({ name: "inner", interfaces: ["lab-v4"] });
  cloud.floatingips[0].floating_ip_address = "203.0.113.21";
  return cloud;
}

/** A node that has applied the example, with the VM web1 plugged in. */
export async function exampleNode(): Promise<FakeNode> {
  const node = new FakeNode({ vms: ["web1"] });
  await node.apply(example());
  return node;
}

export const namespaceOf = (node: FakeNode, router: string): string =>
  `qrouter-${node.store.model().cloud.routers.find(({ name }) => name === router).id}`;
