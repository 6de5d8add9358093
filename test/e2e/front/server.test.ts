import { afterAll, expect, test } from "vitest";
import { nodeOptions } from "../server/example.ts";
import { LabServer, set } from "../server/server.ts";
import { Lab, waitFor } from "../support/lab.ts";

let lab: Lab;
afterAll(() => lab?.down());

test("under a server, a binding names the policy bridge, and a port's status follows its guest there", async () => {
  const ovs = { policy_bridge: "br-ply" };
  lab = await Lab.up({ config: { ovs } }, { nodes: ["n1"] });
  const server = await LabServer.on(lab, "n1");
  await server.start("--with-agents", ...nodeOptions(lab, "n1"), ...set({ "ovs.policy_bridge": "br-ply" }));
  await server.daemon.waitForOutput('"event":"ready"');
  const { admin } = server;
  const { network_id } = await admin.network("10.0.1.0/24");
  const add = async (name: string, ip: string) => {
    const port = await admin.create("ports", { network_id, fixed_ips: [{ ip_address: ip }], "binding:host_id": "n1" });
    expect(port["binding:vif_details"].bridge_name).toBe("br-ply");
    const guest = await lab.plug(name, "n1", { portId: port.id, mac: port.mac_address, ip: `${ip}/24` });
    const turns = (status: string) =>
      waitFor(async () => (await admin.list(`ports?id=${port.id}`))[0].status === status, `${name} to be ${status}`);
    await turns("ACTIVE");
    return { guest, turns };
  };
  const [one, two] = [await add("one", "10.0.1.10"), await add("two", "10.0.1.11")];
  expect(await one.guest.ping("10.0.1.11")).toBe(true);

  await lab.unplug("one");
  await one.turns("DOWN");
  // A row whose device is missing, as os-vif leaves it until the VM starts.
  const { tap } = two.guest.info;
  await lab.on("n1").sh(`id=$(ovs-vsctl get Interface ${tap} external_ids:iface-id)
    ovs-vsctl del-port ${tap} -- add-port br-ply missing -- set Interface missing external_ids:iface-id=$id`);
  await two.turns("DOWN");
  await lab.plug("two", "n1");
  await two.turns("ACTIVE");
  expect((await lab.on("n1").tryNucleon("rpc release --check")).error.message).toContain("policy bridge br-ply");
});
