import { waitFor } from "../../../e2e/support/lab.ts";
import type { ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

/** A router with enable_ndp_proxy and a guest on each node, in a prefix that the outside takes for its own link. */
export async function onLinkGuests(cloud: ParityCloud, name: string, prefix: string, distributed: boolean) {
  const { id } = cloud;
  const cidr = `${prefix}::/64`;
  await cloud.make("subnetpools", `${name}-pool`, { name, prefixes: [cidr], address_scope_id: id.scope6 });
  await cloud.make("networks", name, { name });
  const subnet = { ip_version: 6, cidr, gateway_ip: `${prefix}::1`, enable_dhcp: false };
  await cloud.make("subnets", `${name}-v6`, { network_id: id[name], subnetpool_id: id[`${name}-pool`], ...subnet });
  await cloud.addRouter(`${name}-router`, [`${name}-v6`], { distributed, enable_ndp_proxy: false });
  const router_id = id[`${name}-router`];
  const outside = cloud.on("outside");
  await outside.run(`ip route add ${cidr} dev eth0`);

  const guests = await Array.fromAsync(["n1", "n2"], async (node, at) => {
    const [guest, ip] = [`${name}-${node}`, `${prefix}::2${at}`];
    const { id: port_id, mac_address: mac } = await cloud.addPort(guest, { node, network: name, ip });
    const machine = await cloud.lab.plug(guest, node, {
      portId: port_id,
      mac,
      ip: `${ip}/64`,
      gateway: `${prefix}::1`,
    });
    await cloud.expect(`the status of ${guest}`, "ACTIVE", () => cloud.statusOf("ports", guest));
    await cloud.expect(`${guest} to reach its router`, true, () => machine.ping(`${prefix}::1`));
    return {
      ip,
      router_id,
      publish: () => cloud.neutron.create("ndp_proxies", { router_id, port_id }),
      /** After a new neighbour solicitation. */
      async isReached(): Promise<boolean> {
        await outside.run(`ip neighbour flush to ${ip}`);
        return outside.ping(ip, { seconds: 3 });
      },
    };
  });

  // Neutron's agent loses a proxy that is published while it still has an update of the router to work through.
  // So this update comes last, and its effect says that the agent is done.
  await cloud.neutron.update("routers", router_id, { enable_ndp_proxy: true });
  const [node, netns] = distributed ? ["n2", `fip-${id.public}`] : ["n1", `qrouter-${router_id}`];
  const isOn = () =>
    cloud.on(node).sh(`ip netns exec ${netns} sh -c 'grep -l 1 /proc/sys/net/ipv6/conf/[fq]g-*/proxy_ndp'`);
  if (cloud.runBy === "neutron") await waitFor(isOn, "Neutron's agent to turn proxy_ndp on", 120);
  return guests;
}

export const scenarios: Scenario[] = [
  {
    name: "a central router with enable_ndp_proxy lets the outside reach published addresses only",
    alone: true,
    async run(cloud) {
      const [hidden, shown] = await onLinkGuests(cloud, "ndp-cent", "2001:db8:141:1", false);
      const proxy = await shown.publish();
      await cloud.expect("a published address", true, shown.isReached);

      const { external_gateway_info } = await cloud.neutron.show("routers", hidden.router_id);
      const gateway = external_gateway_info.external_fixed_ips.find(({ ip_address }) => ip_address.includes(":"));
      await cloud.on("outside").run(`ip route add ${hidden.ip} via ${gateway.ip_address}`);
      await cloud.expect("another, even if routed to the gateway", false, hidden.isReached);
      await cloud.neutron.api("DELETE", `ndp_proxies/${proxy.id}`);
      await cloud.expect("a withdrawn address", false, shown.isReached);
      await cloud.neutron.update("routers", hidden.router_id, { enable_ndp_proxy: false });
      await cloud.expect("the routed one, without the filter", true, hidden.isReached);
    },
  },
  {
    name: "a distributed router answers for published addresses",
    alone: true,
    async run(cloud) {
      const [onSnatNode, onCompute] = await onLinkGuests(cloud, "ndp-dist", "2001:db8:141:2", true);
      await onSnatNode.publish();
      const proxy = await onCompute.publish();
      await cloud.expect("a guest of a dvr node", true, onCompute.isReached);
      await cloud.expect("a guest of a dvr_snat node", true, onSnatNode.isReached, {
        theirs: false,
        documented: "Neutron's agents answer for no guest of a `dvr_snat` node",
      });
      await cloud.neutron.api("DELETE", `ndp_proxies/${proxy.id}`);
      await cloud.expect("a withdrawn address", false, onCompute.isReached);
    },
  },
];
