import { expect, test } from "vitest";
import { example } from "../../engine/clouds.ts";
import { describeNode } from "../../support/cloud.ts";
import { ModelNode } from "../../support/commands.ts";

/** What n1 makes of the example with these fields on db1, which is on n2. */
function withDb1(fields: object) {
  const cloud = example();
  Object.assign(cloud.ports[2], fields);
  return describeNode(cloud);
}

const to = (migrating_to: unknown) => ({ "binding:profile": { migrating_to } });

test.each([
  ["another host", to("n1"), ["n2", "n1"]],
  ["its own host", to("n2"), ["n2"]],
  ["no host", to(null), ["n2"]],
  ["only another driver's keys", { "binding:profile": { os_vif_delegation: true } }, ["n2"]],
])("a profile that names %s", (_, fields, hosts) => {
  const { node, errors } = withDb1(fields);
  expect([errors, node.hostsOfPort(node.named("ports", "db1"))]).toEqual([[], hosts]);
});

test.each([
  [to("n9"), 'host "n9" is not in hosts'],
  [to("n 1"), "is not a host name"],
  [{ ...to("n1"), "binding:host_id": null }, "on no host to migrate from"],
  [{ ...to("n1"), device_owner: "network:dhcp" }, "only a guest's port can migrate"],
])("%j is refused", (fields, reason) => {
  expect(withDb1(fields).errors).toEqual([expect.stringContaining(reason)]);
});

test("commands prepare, abort and finish a migration, and other edits keep it", async () => {
  const node = await new ModelNode("n1").run("net add web --cidr 10.0.1.0/24", "port add vm --network web");
  const after = async (flags: string) => {
    const port = (await node.run(`port add vm ${flags}`)).model.cloud.ports.find(({ name }) => name === "vm");
    return [port["binding:host_id"], port["binding:profile"]?.migrating_to];
  };
  expect(await after("--migrating-to n2")).toEqual(["n1", "n2"]);
  expect(await after("--dns-name www")).toEqual(["n1", "n2"]);
  expect(await after('--migrating-to ""')).toEqual(["n1", undefined]);
  await after("--migrating-to n2");
  expect(await after("--bind-host n2")).toEqual(["n2", undefined]);
});
