import { beforeEach, expect, test } from "vitest";
import { endpointsOf } from "../../../../plugins/server/agents/endpoints.ts";
import { SYSTEM } from "../../../../plugins/server/sdk.ts";
import { exportCloud } from "../../../../plugins/server/transfer/export.ts";
import { ovsState } from "../../../e2e/server/agent-states.ts";
import { InMemory } from "../server/in-memory.ts";
import { serverWithProjects } from "../server/projects.ts";

const vlan = ({ id }, segmentation_id: unknown) => ({ port_id: id, segmentation_type: "vlan", segmentation_id });

/** Alice's trunk with the subport `db` on VLAN 7, and her free port `spare`. */
async function start() {
  const server = await serverWithProjects();
  const { admin, alice, service } = server;
  const methods = Object.assign({}, ...endpointsOf(service, "ctl").map((endpoint) => endpoint.methods));
  for (const host of ["n1", "n2"])
    await methods.report_state({
      agent_state: { agent_state: ovsState(host, { tunneling_ip: `192.0.2.${host[1]}` }) },
    });
  const { network_id } = await alice.network("10.0.1.0/24");
  const port = (fields: object = {}) => alice.create("ports", { network_id, ...fields });
  const [parent, db, spare] = [await port(), await port(), await port()];
  const trunk = await alice.create("trunks", { name: "t1", port_id: parent.id, sub_ports: [vlan(db, 7)] });
  const act =
    (action: string) =>
    (sub_ports: unknown, client = alice) =>
      client.verdict("PUT", `trunks/${trunk.id}/${action}`, { sub_ports });
  return {
    ...server,
    ...{ methods, network_id, port, parent, db, spare, trunk },
    add: act("add_subports"),
    remove: act("remove_subports"),
    bind: (host: string, more: object = {}) => admin.update("ports", parent.id, { "binding:host_id": host, ...more }),
    status: async () => (await alice.show("trunks", trunk.id)).status,
    /** The pushes since this was last asked. */
    pushes: async () =>
      (await service.database.write(({ query }) => query.deleteFrom("outbox").returningAll().execute()))
        .filter(({ message }) => message.method === "push")
        .map(({ message }) => `${message.address.topic} ${message.args.event_type}`),
  };
}

let s: Awaited<ReturnType<typeof start>>;
beforeEach(async () => {
  s = await start();
});

test("subports are added and removed, and show in the trunk and in its parent", async () => {
  const { alice, trunk, db, spare } = s;
  expect(trunk).toMatchObject({ status: "DOWN", admin_state_up: true, sub_ports: [vlan(db, 7)] });
  expect(await alice.api("PUT", `trunks/${trunk.id}/add_subports`, { sub_ports: [vlan(spare, "5")] })).toMatchObject({
    id: trunk.id,
    revision_number: 2,
    sub_ports: [vlan(spare, 5), vlan(db, 7)],
  });
  expect(await s.remove([{ port_id: db.id }])).toBe("200");
  expect(await alice.api("GET", `trunks/${trunk.id}/get_subports`)).toEqual({ sub_ports: [vlan(spare, 5)] });
  expect((await alice.show("ports", s.parent.id)).trunk_details).toEqual({
    trunk_id: trunk.id,
    sub_ports: [{ ...vlan(spare, 5), mac_address: spare.mac_address }],
  });
  expect(await alice.show("ports", db.id)).not.toHaveProperty("trunk_details");
  expect(await alice.verdict("GET", "sub-ports")).toMatch(/^404/);
});

test("a subport that breaks a rule is refused, and so are those that came with it", async () => {
  const { alice, parent, db, spare } = s;
  const other = await s.port();
  const small = await alice.network("10.0.2.0/24", { mtu: 1300 });
  const narrow = await alice.create("ports", { network_id: small.network_id });
  for (const [entry, verdict] of [
    [vlan(other, 7), "409 DuplicateSubPort"],
    [vlan(other, 100), "400 InvalidInput"],
    [vlan(spare, 8), "400 InvalidInput"],
    [vlan(other, 4095), "400 InvalidInput"],
    [{ port_id: other.id }, "400 InvalidInput"],
    [{ port_id: other.id, segmentation_type: "inherit" }, "400 InvalidInput"],
    [{ ...vlan(other, 8), segmentation_type: "vxlan" }, "400 InvalidInput"],
    [vlan(db, 8), "409 TrunkPortInUse"],
    [vlan(parent, 8), "409 ParentPortInUse"],
    [vlan(await s.port({ device_id: "vm" }), 8), "409 PortInUse"],
    [vlan(await s.port({ device_owner: "network:dhcp" }), 8), "409 PortInUse"],
    [vlan({ id: crypto.randomUUID() }, 8), "404 PortNotFound"],
  ])
    expect([entry, await s.add([vlan(spare, 100), entry])]).toEqual([entry, verdict]);
  expect((await alice.show("trunks", s.trunk.id)).sub_ports).toEqual([vlan(db, 7)]);
  expect(await s.remove([{ port_id: spare.id }])).toBe("404 SubPortNotFound");

  const post = (trunk: object) => alice.verdict("POST", "trunks", { trunk });
  expect(await post({ port_id: db.id })).toBe("409 TrunkPortInUse");
  expect(await post({ port_id: parent.id })).toBe("409 ParentPortInUse");
  expect(await post({ port_id: narrow.id, sub_ports: [vlan(spare, 8)] })).toBe("409 SubPortMtuGreaterThanTrunkPortMtu");
  expect(await s.add([vlan(narrow, 8)])).toBe("200");
  expect(await alice.verdict("PUT", `networks/${s.network_id}`, { network: { mtu: 1290 } })).toBe(
    "409 SubPortMtuGreaterThanTrunkPortMtu",
  );
});

test("what a trunk uses stays, and a bound or locked trunk does not change", async () => {
  const { alice, admin, trunk, parent, db, spare } = s;
  expect(await alice.verdict("DELETE", `ports/${parent.id}`)).toBe("409 PortInUseAsTrunkParent");
  expect(await alice.verdict("DELETE", `ports/${db.id}`)).toBe("409 PortInUseAsSubPort");
  for (const port of [{ "binding:host_id": "n2" }, { device_owner: "compute:nova" }])
    expect(await admin.verdict("PUT", `ports/${db.id}`, { port })).toBe("409 PortInUseAsSubPort");
  expect(await alice.verdict("PUT", `ports/${parent.id}`, { port: { device_owner: "network:dhcp" } })).toMatch(/^409/);

  await admin.update("ports", spare.id, { "binding:host_id": "n1" });
  expect(await alice.verdict("POST", "trunks", { trunk: { port_id: spare.id } })).toBe("409 ParentPortInUse");
  await s.bind("n1");
  expect(await alice.verdict("DELETE", `trunks/${trunk.id}`)).toBe("409 TrunkInUse");
  await s.bind("");

  await alice.update("trunks", trunk.id, { admin_state_up: false });
  for (const verdict of [
    s.add([vlan(spare, 8)]),
    s.remove([vlan(db, 7)]),
    alice.verdict("DELETE", `trunks/${trunk.id}`),
  ])
    expect(await verdict).toBe("409 TrunkDisabled");
  await alice.update("trunks", trunk.id, { admin_state_up: true });
  for (const path of [`trunks/${trunk.id}`, `ports/${db.id}`, `ports/${parent.id}`])
    expect(await alice.verdict("DELETE", path)).toBe("204");
});

test("a project neither sees nor uses another's trunk or ports", async () => {
  const { alice, admin, bob, trunk, spare } = s;
  expect(await bob.list("trunks")).toEqual([]);
  expect(await bob.verdict("GET", `trunks/${trunk.id}/get_subports`)).toBe("404 TrunkNotFound");
  expect(await s.add([], bob)).toBe("404 TrunkNotFound");
  expect(await bob.verdict("POST", "trunks", { trunk: { port_id: spare.id } })).toBe("404 PortNotFound");
  // Alice sees Bob's port on her network, and may not use it.
  await admin.update("networks", s.network_id, { shared: true });
  const bobs = await bob.create("ports", { network_id: s.network_id });
  expect(await s.add([vlan(bobs, 8)])).toBe("403 PolicyNotAuthorized");
  expect(await alice.verdict("POST", "trunks", { trunk: { port_id: bobs.id } })).toBe("403 PolicyNotAuthorized");
});

test("subports are bound wherever the parent is, and the trunk is ACTIVE on its node's word", async () => {
  const { admin, trunk, db, spare, methods } = s;
  const report = (status: string) => methods.update_trunk_status({ trunk_id: trunk.id, status });
  const placeOf = async ({ id }) => {
    const port = await admin.show("ports", id);
    return [port.device_owner, port["binding:host_id"], port["binding:profile"], port["binding:vif_type"]];
  };
  await report("ACTIVE");
  expect(await s.status()).toBe("DOWN");
  expect((await s.bind("n1"))["binding:vif_details"].bridge_name).toBe(`tbr-${trunk.id.slice(0, 10)}`);
  expect(await placeOf(db)).toEqual(["trunk:subport", "n1", {}, "ovs"]);
  await report("ACTIVE");
  expect(await s.status()).toBe("ACTIVE");

  await s.pushes();
  await s.add([vlan(spare, 8)]);
  expect([await s.status(), await s.pushes()]).toEqual(["DOWN", ["neutron-vo-SubPort-1.0 created"]]);
  await report("ERROR");
  expect(await s.add([vlan(await s.port(), 9)])).toBe("409 TrunkInErrorState");

  await s.bind("n1", { "binding:profile": { migrating_to: "n2" } });
  expect(await placeOf(spare)).toEqual(["trunk:subport", "n1", { migrating_to: "n2" }, "ovs"]);
  await s.bind("n2", { "binding:profile": {} });
  expect([await s.status(), await placeOf(spare)]).toEqual(["DOWN", ["trunk:subport", "n2", {}, "ovs"]]);

  await s.pushes();
  await s.remove([{ port_id: spare.id }]);
  expect([await s.pushes(), await placeOf(spare)]).toEqual([
    ["neutron-vo-SubPort-1.0 deleted"],
    ["", "", {}, "unbound"],
  ]);
});

test("a bound trunk is exported with its subports inside, and imported again", async () => {
  await s.bind("n1");
  const exported = await s.service.read(SYSTEM, exportCloud);
  expect(exported).not.toHaveProperty("sub_ports");
  expect(exported.trunks).toMatchObject([{ id: s.trunk.id, port_id: s.parent.id, sub_ports: [vlan(s.db, 7)] }]);
  const other = await InMemory.start();
  await other.import(exported);
  expect((await other.export()).trunks).toEqual(exported.trunks);
  expect(await other.show("ports", s.db.id)).toMatchObject({ device_owner: "trunk:subport", "binding:host_id": "n1" });
});
