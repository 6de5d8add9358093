import { expect, onTestFinished, test } from "vitest";
import { baseCloud, macOf, port } from "../front/cloud.ts";
import { Lab } from "../support/lab.ts";

test("a subport that is silent after the move follows its parent's RARP", async () => {
  const base = baseCloud();
  Object.assign(base.config.agent, { l2_population: true });
  const cloud = {
    ...base,
    routers: [],
    ports: [
      port("vm", "red", "10.0.1.10", "n1", { "binding:profile": { migrating_to: "n2" } }),
      port("vm-green", "green", "10.0.3.10"),
      port("green", "green", "10.0.3.20", "n1"),
    ],
    trunks: [{ name: "t1", port_id: "vm", sub_ports: [{ port_id: "vm-green", segmentation_id: 7 }] }],
  };
  const lab = await Lab.up(cloud, { static: true });
  onTestFinished(() => lab.down());
  await lab.on("vm-green").run("sysctl -w net.ipv6.conf.all.disable_ipv6=1");
  await lab.command(["migrate", "vm", "--node", "n2", "--prepare"]);
  await lab.apply(cloud);
  expect(await lab.on("green").ping("10.0.3.10")).toBe(true);
  // Its broadcast reaches the destination's trunk bridge from br-int's side, and must not be learned there.
  await lab.on("vm-green").run("busybox arping -f -w5 -I eth0 10.0.3.20");
  // Without ARP from here on, no frame of the subport's own puts that right.
  await lab.on("vm-green").run(`ip neighbour replace 10.0.3.20 lladdr ${macOf("10.0.3.20")} dev eth0`);
  await lab.on("green").run(`ip neighbour replace 10.0.3.10 lladdr ${macOf("10.0.3.10")} dev eth0`);
  await lab.command(["migrate", "vm", "--node", "n2"]);
  const { ports } = await lab.on("n2").tryNucleon("status");
  expect(ports.map(({ migration }) => migration.resumed)).toEqual([true, true]);
  expect(await lab.on("green").ping("10.0.3.10")).toBe(true);
});
