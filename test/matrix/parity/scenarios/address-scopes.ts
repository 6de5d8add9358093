// No routing between address scopes, no NAT within one, and a distributed router's direct way.
import { OUTSIDE } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";
import { ScopedCloud } from "../scoped-cloud.ts";

const scopes = (distributed: boolean, number: number): Scenario => ({
  name: `a ${distributed ? "distributed" : "central"} router keeps address scopes apart`,
  async run(cloud) {
    const scoped = await new ScopedCloud(cloud, distributed, number).build();
    const { on, ip, id, name } = scoped;
    await scoped.check();

    const { floating_ip_address: shared } = await cloud.make("floatingips", name("shared"), {
      floating_network_id: cloud.id.public,
    });
    for (const [external_port, guest] of [
      [81, "open3"],
      [82, "red1"],
    ] as const) {
      const target = { internal_port_id: id(guest), internal_ip_address: ip(guest), internal_port: 80 };
      await cloud.neutron.api("POST", `floatingips/${id("shared")}/port_forwardings`, {
        port_forwarding: { protocol: "tcp", external_port, ...target },
      });
    }
    await cloud.expect("the forwardings' status", "ACTIVE", () => cloud.statusOf("floatingips", name("shared")));
    const forwarded = (port: number) => () => cloud.on("outside").tcp(shared, port, { seconds: 2 });
    const calls = (guest: "open1" | "none1") => async () =>
      (await on(guest).tcp(scoped.floating, 80, { seconds: 2 })) !== undefined;
    const unlessNeutron = (theirs: unknown, documented: string) => ({ theirs, documented });
    await Promise.all([
      cloud.expect(
        "a forwarding within the scope",
        OUTSIDE,
        forwarded(81),
        distributed ? unlessNeutron(undefined, "A port forwarding to a guest with a direct way") : undefined,
      ),
      cloud.expect(
        "a forwarding into another scope",
        OUTSIDE,
        forwarded(82),
        unlessNeutron(undefined, "A port forwarding into another scope"),
      ),
      cloud.expect(
        "a floating IP, from the external scope",
        true,
        calls("open1"),
        distributed ? unlessNeutron(false, "A guest with a direct way calls a floating IP on its own node") : undefined,
      ),
      cloud.expect(
        "a floating IP, from a third scope",
        true,
        calls("none1"),
        distributed ? undefined : unlessNeutron(false, "A guest calls a floating IP of its central router"),
      ),
    ]);

    await cloud.neutron.update("subnetpools", id("none-v4-pool"), { address_scope_id: id("red4-scope") });
    await scoped.passes("a pool that has joined the scope", on("none1"), ip("rose1"), ip("none1"));
    await cloud.neutron.update("subnetpools", id("open-v4-pool"), { address_scope_id: null });
    // Neutron's agent leaves a distributed router's routes as they were.
    if (!distributed || cloud.runBy === "nucleon")
      await scoped.passes("a pool that has left the external scope", on("open2"), OUTSIDE, scoped.snat);
  },
});

export const scenarios = [scopes(false, 131), scopes(true, 132)];
