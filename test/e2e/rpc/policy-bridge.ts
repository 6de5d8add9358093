import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { GUESTS } from "./cloud.ts";
import type { Site } from "./site.ts";

const GUEST = "10.0.3.50";

export function policyBridgeTests(site: () => Site): void {
  async function restartWith(bridge: string): Promise<void> {
    await site().daemon.n2.stop();
    await site().start("n2", undefined, [`ovs.policy_bridge=${bridge}`]);
    const reported = async () => (await site().agent("n2", "openvswitch")).configurations.integration_bridge;
    await waitFor(async () => (await reported()) === (bridge || "br-int"), "the agent's report");
  }

  test("a binding names it, and a guest that is plugged there is ACTIVE and filtered", async () => {
    const { neutron, id } = site();
    const n2 = site().on("n2");
    await restartWith("br-ply");
    const guest = await site().guest("behind", { node: "n2", network: "green", ip: GUEST });
    const { "binding:vif_details": details } = await neutron.show("ports", id.behind);
    expect(details.bridge_name).toBe("br-ply");
    const { tap } = guest.info;
    await n2.run(`ovs-vsctl del-port ${tap}`);
    await site().becomes("ports", "behind", "DOWN");
    await n2.run(`ovs-vsctl add-port br-ply ${tap} -- set Interface ${tap} external_ids:iface-id=${id.behind}`);
    await site().becomes("ports", "behind", "ACTIVE");
    await site().lease("behind", GUEST);
    expect(await site().on("e").ping(GUEST)).toBe(true);

    await neutron.update("ports", id.behind, { security_groups: [] });
    await waitFor(() => site().on("e").cannotPing(GUEST), "the port to be shut");
    await site().removeGuest("behind");
    await restartWith("");
    expect(await n2.run("ovs-vsctl list-br")).not.toContain("br-ply");
    expect(await site().on("e").ping(GUESTS.f.ip)).toBe(true);
  });
}
