// nucleon's OVS agent under Neutron's L3 and DHCP agents, which plug their ports themselves.
import { expect, test } from "vitest";
import { GUESTS, OUTSIDE, SNAT } from "./cloud.ts";
import type { Site } from "./site.ts";

const SLOW = { timeout: 600_000 };
const LONG_WAIT = { seconds: 90 };

/** A new network behind the router. Its guest, on `node`, needs a DHCP port and a router's that are plugged only now. */
export async function expectNewNetworkToWork(site: Site, name: string, node: string, prefix: string): Promise<void> {
  const { neutron, id } = site;
  const ip = `${prefix}.28`;
  await site.network(
    name,
    `${prefix}.0/24`,
    {},
    { allocation_pools: [{ start: `${prefix}.100`, end: `${prefix}.200` }] },
  );
  const attachment = { subnet_id: id[`${name}-v4`] };
  await neutron.api("PUT", `routers/${id.router}/add_router_interface`, attachment);
  const guest = await site.guest(`${name}-1`, { node, network: name, ip });
  await site.becomes("ports", `${name}-1`, "ACTIVE");
  await site.lease(`${name}-1`, ip);
  expect(await guest.ping(GUESTS.b.ip, LONG_WAIT)).toBe(true);
  expect(await guest.tcp(OUTSIDE, 80, LONG_WAIT)).toBe(SNAT);
  await neutron.api("PUT", `routers/${id.router}/remove_router_interface`, attachment);
  await site.removeGuest(`${name}-1`);
  await neutron.api("DELETE", `networks/${id[name]}`);
  await site.hasNamespace("n1", `qdhcp-${id[name]}`, false);
}

export function mixedTests(site: () => Site): void {
  test("the ports that Neutron's L3 and DHCP agents plug into nucleon's switch carry traffic", SLOW, () =>
    expectNewNetworkToWork(site(), "theirs", "n1", "10.0.9"),
  );
}
