import { addRacks, gatewayOf, rackServers, racks } from "../racks.ts";
import type { Scenario } from "../scenario.ts";

const METADATA = "curl --noproxy * -sm20 -o /dev/null -w %{http_code} http://169.254.169.254/";

export const scenarios: Scenario[] = [
  {
    name: "a routed network gives each guest its own segment's address, routes and DHCP server, or another's by relay",
    ...racks,
    async run(cloud) {
      const { neutron, id } = cloud;
      const [a, b] = await addRacks(cloud);
      const servers = await rackServers(cloud);
      const routesOf = async ({ guest }: typeof a) =>
        Object.fromEntries((await guest.lease()).routes.map(({ destination, nexthop }) => [destination, nexthop]));

      const routes = { "10.140.2.0/24": gatewayOf(1), "169.254.169.254/32": servers[0].ip, "0.0.0.0/0": gatewayOf(1) };
      await cloud.expect("the routes in rack1", routes, () => routesOf(a));
      await b.guest.listen(80);
      await cloud.expect("from rack to rack", a.ip, () => a.guest.tcp(b.ip, 80));
      // Any status will do, since Nova may not be there.
      await cloud.expect("the metadata proxy", true, async () => /^[1-5]/.test(await b.guest.run(METADATA)));
      const suffix = cloud.release === 26 ? "-101" : "";
      await cloud.expect("the DHCP port's device", true, () => servers[0].device.endsWith(`${id.racks}${suffix}`));

      await neutron.update("networks", id.racks, { "router:external": true });
      await cloud.network("behind-racks", "10.140.9.0/24", {}, { enable_dhcp: false });
      const external_gateway_info = { network_id: id.racks, external_fixed_ips: [{ subnet_id: id["rack1-v4"] }] };
      const snat = await cloud.addRouter("rack-edge", ["behind-racks-v4"], { external_gateway_info });
      const tenant = await cloud.addGuest("rack-tenant", { node: "n2", network: "behind-racks", ip: "10.140.9.21" });
      await cloud.expect("from a router's gateway in rack1 to rack2", snat, () => tenant.tcp(b.ip, 80));

      await neutron.api("DELETE", `agents/${(await cloud.agent("n2", "dhcp")).id}/dhcp-networks/${id.racks}`);
      await cloud.hasNamespace("n2", `qdhcp-${id.racks}`, false);
      const relay = cloud
        .on("outside")
        .spawn(`dnsmasq -d -p 0 -C /dev/null --dhcp-relay=${gatewayOf(2)},${servers[0].ip}`);
      await cloud.expect("a lease by relay", [b.ip, gatewayOf(2)], async () => {
        const { address, gateway } = await b.guest.lease();
        return [address, gateway];
      });
      await relay.stop();
    },
  },
];
