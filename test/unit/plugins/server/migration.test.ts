// A port's second host on our server: by its profile, and by `ports/ID/bindings`.
import { expect, test } from "vitest";
import { Fleet } from "./fleet.ts";

/** A guest on n1 with a floating IP, behind a distributed router whose SNAT is on n3. */
async function setUp() {
  const fleet = await Fleet.start({ n1: "dvr", n2: "dvr", n3: "dvr_snat" });
  const { server } = fleet;
  const { id: routerId, inside, outside } = await fleet.router({ distributed: true });
  const fields = { network_id: inside.network_id, device_owner: "compute:nova", "binding:host_id": "n1" };
  const { id } = await server.create("ports", fields);
  await server.create("floatingips", { floating_network_id: outside.network_id, port_id: id });
  const bindings = `ports/${id}/bindings`;
  return {
    ...{ fleet, server, id, bindings, fields },
    bind: (host: string) => server.api("POST", bindings, { binding: { host } }),
    floatingIpsOn: async (host: string) => (await fleet.synced(host, routerId))?._floatingips,
    states: async () =>
      (await server.list(bindings)).map(({ host, status, vif_type }) => `${host} ${status} ${vif_type}`),
  };
}

test.each(["profile", "binding"])(
  "a %s gives the destination the router and the floating IP, and an abort takes them back",
  async (way) => {
    const { fleet, server, id, bindings, bind, floatingIpsOn } = await setUp();
    const setProfile = (profile: object) => server.api("PUT", `ports/${id}`, { port: { "binding:profile": profile } });
    expect(await floatingIpsOn("n2")).toBeUndefined();

    const casts = await fleet.casts(() => (way === "profile" ? setProfile({ migrating_to: "n2" }) : bind("n2")));
    expect(JSON.stringify(casts.find(({ method }) => method === "push"))).toContain('"migrating_to":"n2"');
    expect(casts).toContainEqual(expect.objectContaining({ method: "routers_updated" }));
    for (const host of ["n1", "n2"]) expect(await floatingIpsOn(host)).toMatchObject([{ host: "n1", dest_host: "n2" }]);

    const abort = () => (way === "profile" ? setProfile({}) : server.api("DELETE", `${bindings}/n2`));
    expect((await fleet.casts(abort)).map(({ method }) => method)).toContain("push");
    expect(await floatingIpsOn("n2")).toBeUndefined();
  },
);

test("activating a binding moves the port, and the former one stays behind without a second migration", async () => {
  const { server, id, bindings, bind, states, floatingIpsOn } = await setUp();
  await bind("n2");
  expect(await states()).toEqual(["n1 ACTIVE ovs", "n2 INACTIVE ovs"]);
  expect(await server.list(`${bindings}?status=INACTIVE`)).toMatchObject([{ host: "n2" }]);
  expect(await server.api("PUT", `${bindings}/n2/activate`)).toMatchObject({ host: "n2", status: "ACTIVE" });
  expect(await states()).toEqual(["n2 ACTIVE ovs", "n1 INACTIVE unbound"]);
  expect((await server.list(`ports?id=${id}`))[0]).toMatchObject({ "binding:host_id": "n2", status: "DOWN" });
  expect(await floatingIpsOn("n1")).toBeUndefined();
  await server.api("DELETE", `${bindings}/n1`);
  expect(await states()).toEqual(["n2 ACTIVE ovs"]);
});

test("a detach on the source leaves the port with its destination", async () => {
  const { fleet, id, bind, states } = await setUp();
  await bind("n2");
  await fleet.call("unbind_port", { host: "n1", port_id: id });
  expect(await states()).toEqual(["n2 ACTIVE ovs"]);
});

test("bad requests get Neutron's errors", async () => {
  const { server, bindings, fields } = await setUp();
  const plain = await server.create("ports", { ...fields, device_owner: "" });
  const verdicts = await Array.fromAsync(
    [
      ["POST", bindings, { binding: { host: "n1" } }],
      ["POST", bindings, { binding: { host: "n9" } }],
      ["POST", bindings, { binding: {} }],
      ["PUT", `${bindings}/n1/activate`],
      ["PUT", `${bindings}/n2/activate`],
      ["GET", `ports/${plain.id}/bindings`],
    ],
    (request) => server.verdict(...request),
  );
  expect(verdicts).toEqual([
    "409 PortBindingAlreadyExists",
    "500 PortBindingError",
    "400 HTTPBadRequest",
    "409 PortBindingAlreadyActive",
    "404 PortBindingNotFound",
    "400 BadRequest",
  ]);
});
