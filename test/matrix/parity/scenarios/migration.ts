import { expect } from "vitest";
import { novaSteps } from "../../../e2e/rpc/migration.ts";
import type { ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const MOVER = "10.61.1.10";
const NOVA_PORT = 8774;

/** Prints the events that Neutron sends it. */
const NOVA = `Bun.serve({ hostname: "127.0.0.1", port: ${NOVA_PORT}, async fetch(request) {
  const { events } = await request.json();
  for (const event of events) console.log(event.name, event.tag);
  return Response.json({ events: events.map((event) => ({ ...event, code: 200 })) });
} });
console.log("ready");`;

async function build(cloud: ParityCloud): Promise<string> {
  await cloud.network("mig-a", "10.61.1.0/24", {}, { enable_dhcp: false });
  await cloud.network("mig-b", "10.61.2.0/24", {}, { enable_dhcp: false });
  await cloud.addRouter("mig", ["mig-a-v4", "mig-b-v4"], { distributed: true });
  // Neutron tells Nova only of ports whose device is a UUID.
  await cloud.addPort("mover", { node: "n2", network: "mig-a", ip: MOVER, fields: { device_id: crypto.randomUUID() } });
  await (await cloud.plugWithOsVif("mover", "n2", MOVER)).listen(80);
  await cloud.addGuest("mig-old", { node: "n2", network: "mig-a", ip: "10.61.1.11" });
  await cloud.addGuest("mig-new", { node: "n1", network: "mig-a", ip: "10.61.1.12" });
  await cloud.addGuest("mig-routed", { node: "n2", network: "mig-b", ip: "10.61.2.11" });
  return cloud.addFloatingIp("mover");
}

async function migrate(cloud: ParityCloud): Promise<void> {
  const nova = cloud.neutron.host.spawn([process.execPath, "--eval", NOVA]);
  await nova.waitForOutput("ready");
  const floating = await build(cloud);
  const neighbours = ["mig-old", "mig-new", "mig-routed"].map((name) => [name, MOVER]);
  const everyone = [...neighbours, ["outside", floating]];
  const expectReached = (when: string, paths: string[][]) =>
    cloud.expect(`who cannot reach the guest ${when}`, [], async () => {
      const answers = await Promise.all(paths.map(([from, ip]) => cloud.on(from).ping(ip, { seconds: 2 })));
      return paths.filter((_, at) => !answers[at]);
    });
  const expectActive = (when: string) =>
    cloud.expect(`its status ${when}`, "ACTIVE", () => cloud.statusOf("ports", "mover"));
  // Neutron's agents promise nothing from the first step to the activation: see "Beside Neutron's agents" in docs/migration.md.
  const isOurs = cloud.runBy === "nucleon";

  await expectReached("at first", everyone);
  const stream = await cloud.on("mig-old").stream(MOVER, 80);
  const steps = novaSteps(cloud, "mover", "n2", "n1");
  const port = await cloud.neutron.show("ports", cloud.id.mover);
  const tap = cloud.on("mover").info.tap;
  const binding = await steps.bind();
  expect(binding).toMatchObject({ host: "n1", status: "INACTIVE", vif_type: "ovs" });
  await expectActive("while it is bound twice");

  const heard = nova.stdout.length;
  await cloud.lab.command(["migrate", "mover", "--node", "n1", "--prepare", "--no-plug"]);
  await cloud.osVif("plug", "n1", tap, { ...port, "binding:vif_details": binding.vif_details });
  await cloud.expect("Nova's event", true, () => nova.stdout.slice(heard).includes(`network-vif-plugged ${port.id}`));
  await expectReached("before it moves", isOurs ? everyone : neighbours.slice(0, 1));

  await cloud.lab.command(["migrate", "mover", "--node", "n1", "--no-plug"]);
  if (isOurs) await expectReached("before the activation", everyone);
  expect(await steps.activate()).toMatchObject({ host: "n1", status: "ACTIVE" });
  await cloud.osVif("unplug", "n2", tap, port);
  await steps.cleanUp();
  await expectActive("at last");
  await expectReached("at last", everyone);
  await cloud.expect("its connection", true, () => stream.echoes(5));
  // Neutron's source reports it DOWN and its destination ACTIVE, in either order.
  if (isOurs)
    await cloud.expect("its floating IP's status", "ACTIVE", () => cloud.statusOf("floatingips", "mover-fip"));
  await Promise.all([stream.close(), nova.stop()]);
}

export const scenarios: Scenario[] = [
  {
    name: "a guest that os-vif plugs migrates with its floating IP and its connection, and Nova is told",
    server: {
      DEFAULT: { notify_nova_on_port_status_changes: true, send_events_interval: 0 },
      nova: { auth_type: "none", endpoint: `http://127.0.0.1:${NOVA_PORT}/v2.1` },
    },
    run: migrate,
  },
];
