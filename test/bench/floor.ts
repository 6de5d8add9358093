import type { Machine } from "../e2e/support/lab.ts";
import { timeOn, upTo, withLab } from "./measure.ts";

/** The addresses of tenant number `index`. */
function planOf(index: number) {
  const external = (offset: number) => `100.64.${1 + Math.floor(index / 100)}.${(index % 100) * 2 + offset}`;
  return { net: `10.${index >> 8}.${index & 255}`, gateway: external(2), floating: external(3) };
}

/** One node with `count` routers, each with a DHCP network, a gateway, and a floating IP for one port. */
export const routersCloud = (count: number) => ({
  config: { ovs: { bridge_mappings: "physnet1:br-ex" }, agent: { tunnel_types: "vxlan" } },
  hosts: [{ name: "n1", local_ip: "198.51.100.11", uplinks: { "br-ex": "eth-ex" }, roles: ["dhcp", "l3"] }],
  networks: [
    {
      name: "public",
      "provider:network_type": "flat",
      "provider:physical_network": "physnet1",
      "router:external": true,
    },
    ...upTo(count).map((i) => ({
      name: `net${i}`,
      "provider:network_type": "vxlan",
      "provider:segmentation_id": i + 1,
    })),
  ],
  subnets: [
    { name: "public-v4", network_id: "public", cidr: "100.64.0.0/16", enable_dhcp: false },
    ...upTo(count).map((i) => ({ name: `subnet${i}`, network_id: `net${i}`, cidr: `${planOf(i).net}.0/24` })),
  ],
  ports: upTo(count).map((i) => ({
    name: `vm${i}`,
    network_id: `net${i}`,
    fixed_ips: [{ ip_address: `${planOf(i).net}.10` }],
    "binding:host_id": "n1",
  })),
  routers: upTo(count).map((i) => ({
    name: `router${i}`,
    interfaces: [`subnet${i}`],
    external_gateway_info: { network_id: "public", external_fixed_ips: [{ ip_address: planOf(i).gateway }] },
  })),
  floatingips: upTo(count).map((i) => ({
    floating_ip_address: planOf(i).floating,
    floating_network_id: "public",
    port_id: `vm${i}`,
  })),
});

function insideScript(i: number): string {
  const { net, gateway, floating } = planOf(i);
  return `nsenter --net=/run/netns/router${i} sh -e <<'ROUTER'
ip -batch - <<END
link set lo up
link set qr${i} up
link set qg${i} up
address add ${net}.1/24 dev qr${i}
address add ${gateway}/16 dev qg${i}
address add ${floating}/32 dev qg${i}
route add default via 100.64.0.1
END
echo 1 >/proc/sys/net/ipv4/ip_forward
ethtool -K qr${i} tx off >/dev/null
ethtool -K qg${i} tx off >/dev/null
iptables-restore --noflush <<END
*nat
-A PREROUTING -d ${floating} -j DNAT --to-destination ${net}.10
-A POSTROUTING -o qg${i} -j SNAT --to-source ${gateway}
COMMIT
END
ROUTER
nsenter --net=/run/netns/dhcp${i} sh -e <<'DHCP'
ip -batch - <<END
link set lo up
link set dh${i} up
address add ${net}.2/24 dev dh${i}
END
ethtool -K dh${i} tx off >/dev/null
dnsmasq --conf-file=/dev/null --no-hosts --no-resolv --bind-dynamic --interface=dh${i} --dhcp-range=${net}.0,static \\
  --pid-file=/run/dhcp${i}.pid --dhcp-leasefile=/run/dhcp${i}.leases
DHCP
`;
}

export async function requireDhcpServers(node: Machine, count: number): Promise<void> {
  const running = Number(await node.run("pgrep --count --exact dnsmasq"));
  if (running !== count) throw new Error(`${running} dnsmasq processes run, not ${count}`);
}

/**
 * The bare cost of `routersCloud(count)`, in milliseconds: its namespaces, ports, addresses, NAT rules and dnsmasq
 * processes, in as few commands as the tools allow. There are no flows, no checks, and nothing is read or stored.
 */
export const floor = (count: number): Promise<number> =>
  withLab(undefined, {}, async (lab) => {
    const plugs = upTo(count).flatMap((i) => [
      [`qr${i}`, `router${i}`],
      [`qg${i}`, `router${i}`],
      [`dh${i}`, `dhcp${i}`],
    ]);
    const batch = [
      ...upTo(count).flatMap((i) => [`netns add router${i}`, `netns add dhcp${i}`]),
      ...plugs.map(([name, netns]) => `link add o${name} up type veth peer name ${name} netns ${netns}`),
    ];
    const scripts = upTo(count).map((i) => lab.file(`inside${i}.sh`, insideScript(i)));
    const script = [
      `ip -batch ${lab.file("batch", `${batch.join("\n")}\n`)}`,
      `ovs-vsctl ${plugs.map(([name]) => `-- add-port br-int o${name}`).join(" ")}`,
      `xargs --max-procs=4 --max-args=1 sh -e <${lab.file("scripts", scripts.join("\n"))}`,
    ];
    const time = await timeOn(lab.on("n1"), ["sh", "-e", lab.file("floor.sh", script.join("\n"))]);
    await requireDhcpServers(lab.on("n1"), count);
    return time;
  });

/** The first `apply` of `routersCloud(count)` on a new node, in milliseconds. */
export const coldApply = (count: number): Promise<number> =>
  withLab(undefined, {}, async (lab) => {
    const time = await timeOn(lab.on("n1"), ["nucleon", "apply", lab.file("cloud.yaml", routersCloud(count))]);
    await requireDhcpServers(lab.on("n1"), count);
    return time;
  });
