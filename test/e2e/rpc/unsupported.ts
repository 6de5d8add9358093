// Changes of which Neutron tells only by a push, and resources that a node cannot carry out in full.
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { FLOATING, GUESTS, OUTSIDE } from "./cloud.ts";
import type { Site } from "./site.ts";

const LONG_WAIT = { seconds: 60 };

export function pushTests(site: () => Site): void {
  test("the addresses of a new SLAAC subnet pass traffic", async () => {
    const { neutron, id } = site();
    // A deleted group is the object that Neutron has most trouble converting.
    await neutron.api("DELETE", `security-groups/${(await neutron.create("security-groups", { name: "brief" })).id}`);
    const modes = { ipv6_ra_mode: "slaac", ipv6_address_mode: "slaac" };
    await site().make("subnets", "green-v6", { network_id: id.green, ip_version: 6, cidr: "fd00:3::/64", ...modes });
    await site().allow("icmp6", { ethertype: "IPv6", remote_group_id: id.web });
    const addresses: string[] = [];
    for (const name of ["e", "f"]) {
      const { fixed_ips } = await neutron.show("ports", id[name]);
      addresses.push(fixed_ips.find(({ subnet_id }) => subnet_id === id["green-v6"]).ip_address);
      await site()
        .on(name)
        .run(`ip address add ${addresses.at(-1)}/64 dev eth0 nodad`);
    }
    expect(await site().on("e").ping(addresses[1], LONG_WAIT)).toBe(true);
    await neutron.api("DELETE", `subnets/${id["green-v6"]}`);
    await waitFor(() => site().on("e").cannotPing(addresses[1]), "the addresses to be taken back");
    await neutron.api("DELETE", `security-group-rules/${id.icmp6}`);
  });

  test("a port is filtered as soon as it is no longer a service's", async () => {
    const { neutron, id } = site();
    await neutron.update("ports", id.b, { device_owner: "network:appliance" });
    expect(await site().on("outside").tcp(FLOATING, 81, LONG_WAIT)).toBe(OUTSIDE);
    await neutron.update("ports", id.b, { device_owner: "compute:nova" });
    await site().closes("outside", FLOATING, 81);
  });

  test("the server can convert every resource to the version that the agents ask for", () => {
    const { stdout, stderr } = site().neutron.server;
    expect(stdout + stderr).toContain("INFO neutron");
    expect(stdout + stderr).not.toContain("Exception while dispatching");
  });
}

export function unsupportedTests(site: () => Site): void {
  const warned = (node: string, text: string) => site().daemon[node].waitForOutput(text, 60);

  test("a gateway of 0.0.0.0 is named, and the node stays healthy for all others", async () => {
    const { neutron, id } = site();
    await site().network("odd", "10.0.6.0/24", {}, { gateway_ip: "0.0.0.0" });
    await warned("n1", `subnet ${id["odd-v4"]}: it has no gateway here`);
    await site().hasNamespace("n1", `qdhcp-${id.odd}`);
    await site().settled("n1");
    expect((await site().on("n1").nucleon("net show odd")).network.status).toBe("ERROR");
    expect((await site().on("n1").nucleon("net show red")).network.status).toBe("ACTIVE");
    await site().lease("a", GUESTS.a.ip);
    await neutron.api("DELETE", `networks/${id.odd}`);
    await waitFor(async () => (await site().on("n1").nucleon("status")).warnings.length === 0, "the warnings to end");
  });
}
