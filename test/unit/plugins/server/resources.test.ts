import { beforeEach, expect, test } from "vitest";
import { InMemory } from "./in-memory.ts";

let server: InMemory;
let network_id: string;
let subnet_id: string;
beforeEach(async () => {
  server = await InMemory.start();
  ({ network_id, subnet_id } = await server.network("10.0.0.0/16"));
});

const createPort = (fields: object) => server.verdict("POST", "ports", { port: { network_id, ...fields } });
const addressesOf = (list: { ip_address: string }[]) => list.map(({ ip_address }) => ip_address);

test("a subnet that is named twice gives two addresses", async () => {
  const { id, fixed_ips } = await server.create("ports", { network_id, fixed_ips: [{ subnet_id }, { subnet_id }] });
  expect(addressesOf(fixed_ips)).toEqual(["10.0.0.2", "10.0.0.3"]);
  const more = await server.update("ports", id, { fixed_ips: Array(3).fill({ subnet_id }) });
  expect(addressesOf(more.fixed_ips)).toEqual(["10.0.0.2", "10.0.0.3", "10.0.0.4"]);
});

test("no request makes a port that poses as a router's or a floating IP's", async () => {
  await server.create("routers", { name: "edge" });
  const { id } = await server.create("ports", { network_id });
  const kinds = ["interface", "interface_distributed", "gateway", "centralized_snat"].map((kind) => `router_${kind}`);
  for (const kind of [...kinds, "floatingip", "floatingip_agent_gateway"]) {
    const port = { device_owner: `network:${kind}`, device_id: "edge" };
    expect(await createPort(port), kind).toBe("400 InvalidInput");
    expect(await server.verdict("PUT", `ports/${id}`, { port }), kind).toBe("400 InvalidInput");
  }
});

test("a DHCP option that no node could send is refused", async () => {
  const port = { network_id, extra_dhcp_opts: [{ opt_name: "tftp-servr", opt_value: "boot" }] };
  await expect(server.create("ports", port)).rejects.toThrow(/400.*Did you mean.*tftp-server/);
  expect(await createPort({ extra_dhcp_opts: [{ opt_name: "256", opt_value: "1" }] })).toBe("400 InvalidInput");
});

test("what no quota stops in time has a limit of its own", async () => {
  const options = Array.from({ length: 65 }, (_, n) => ({ opt_name: String(n + 160), opt_value: "1" }));
  const { id } = await server.create("ports", { network_id, extra_dhcp_opts: options.slice(1) });
  const oneMore = { port: { extra_dhcp_opts: [options[0]] } };
  expect(await server.verdict("PUT", `ports/${id}`, oneMore)).toBe("400 InvalidInput");
  expect(await createPort({ fixed_ips: Array(256).fill({ subnet_id }) })).toBe("201");
  expect(await createPort({ fixed_ips: Array(257).fill({ subnet_id }) })).toBe("400 HTTPBadRequest");
  expect(await server.verdict("POST", "networks", { networks: Array(1001).fill({}) })).toBe("400 HTTPBadRequest");
});

test("a gateway takes an address of a later subnet if it has none of that kind, and if one is free", async () => {
  const { id: outside } = await server.create("networks", { "router:external": true });
  const { id } = await server.create("routers", { external_gateway_info: { network_id: outside } });
  const after = async (cidr: string, fields: object = {}) => {
    await server.create("subnets", { network_id: outside, cidr, ip_version: cidr.includes(":") ? 6 : 4, ...fields });
    return addressesOf((await server.show("routers", id)).external_gateway_info.external_fixed_ips);
  };
  expect(await after("192.0.2.0/24", { allocation_pools: [] })).toEqual([]);
  expect(await after("203.0.113.0/24")).toEqual(["203.0.113.2"]);
  expect(await after("198.51.100.0/24")).toEqual(["203.0.113.2"]);
  expect(await after("fd00:1::/64")).toEqual(["203.0.113.2", "fd00:1::1"]);
  expect((await after("fd00:2::/64", { ipv6_address_mode: "slaac" }))[2]).toMatch(/^fd00:2:.*ff:fe/);
});
