import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exampleCloud, Lab, type Machine } from "./support/lab.ts";

const VPC = { pipeline: "vpc", enable_distributed_routing: true, enable_vpc_v2: true };
const [WEB1, WEB2] = ["10.0.1.10", "10.0.1.11"];

let lab: Lab;
let n2: Machine;

/** web2 has security groups and db1 has no port security, since each is switched in its own way. */
function cloud(agent = {}) {
  const all = exampleCloud();
  Object.assign(all.config.agent, agent);
  all.routers[0].distributed = "pipeline" in agent;
  all.security_groups = [{ name: "any", security_group_rules: [{ direction: "ingress" }, { direction: "egress" }] }];
  all.ports[1].security_groups = ["any"];
  all.ports[2].port_security_enabled = false;
  return all;
}

/** Another program's interface, whose other end is `eth0` in a namespace of that name. */
const plug = (name: string, ip: string, settings = "") =>
  n2.sh(`ip netns add ${name}; ip link add ${name} type veth peer name eth0 netns ${name}
    sysctl -qw net.ipv6.conf.${name}.disable_ipv6=1; ip link set ${name} arp off up
    ip netns exec ${name} sysctl -qw net.ipv6.conf.eth0.disable_ipv6=1
    ip -n ${name} address add ${ip}/24 dev eth0; ip -n ${name} link set eth0 up
    ovs-vsctl add-port br-int ${name} ${settings}`);
const unplug = (name: string) => n2.sh(`ovs-vsctl del-port ${name}; ip link del ${name}; ip netns del ${name}`);
const tagOf = (guest: string) => n2.run(`ovs-vsctl get Port ${lab.on(guest).info.tap} tag`);

async function listen(machine: Machine, filter: string, netns?: string) {
  const dump = machine.spawn(`tcpdump -lne --immediate-mode -Q in -i eth0 ${filter}`, { netns });
  await dump.waitForOutput("listening on");
  return dump;
}

beforeAll(async () => {
  lab = await Lab.up(cloud(), { static: true });
  n2 = lab.on("n2");
});
afterAll(() => lab?.down());

describe.each([
  ["standard", {}],
  ["vpc", VPC],
])("in the %s pipeline, with no nucleon running", (_, agent) => {
  beforeAll(async () => {
    await lab.apply(cloud(agent));
    await plug("stray", "10.0.1.99");
  });
  afterAll(() => unplug("stray"));

  test("an interface with no tag gets no broadcast, and no frame for an unknown MAC", async () => {
    const [stray, guest] = await Promise.all([listen(n2, "", "stray"), listen(lab.on("web2"), "arp")]);
    await lab.on("db1").run("ip neighbour replace 10.0.2.77 lladdr 02:00:00:00:00:77 dev eth0");
    await Promise.all([
      ...["web1", "web2", "db1"].map((name) => lab.on(name).cannotPing(name === "db1" ? "10.0.2.77" : "10.0.1.77")),
      lab.on("db1").try("arping -c2 -I eth0 10.0.2.78"),
      lab.on("outside").ping("203.0.113.20"),
    ]);
    await guest.waitForOutput("who-has 10.0.1.77");
    await Promise.all([stray.stop(), guest.stop()]);
    expect(stray.stdout.trim()).toBe("");
  });

  test("nor does it reach a network, whatever tag it gives its frames; status names it", async () => {
    const guest = await listen(lab.on("web2"), "ether proto 0x0806");
    const arp = (last: string) => `0806000108000604000102000000009${last}0a00016${last}0000000000000a00010b`;
    const tag = Number(await tagOf("web2"))
      .toString(16)
      .padStart(4, "0");
    const send = (hex: string) =>
      n2.sh(`printf '${hex.replace(/../g, "\\x$&")}' | socat -u - INTERFACE:eth0`, { netns: "stray" });
    for (const tags of ["", `8100${tag}`, `88a8${tag}`, `810000008100${tag}`])
      await send(`ffffffffffff020000000093${tags}${arp("3")}`);
    expect((await n2.nucleon("status")).warnings).toEqual([expect.stringMatching(/^stray on br-int has no tag/)]);

    await n2.run(`ovs-vsctl set Port stray tag=${await tagOf("web2")}`);
    await send(`ffffffffffff020000000094${arp("4")}`);
    await guest.waitForOutput("tell 10.0.1.100");
    await guest.stop();
    expect(guest.stdout).not.toContain("tell 10.0.1.99");
  });

  test("another program's tags keep their effect", async () => {
    await Promise.all([plug("one", "192.0.2.1", "tag=3000"), plug("two", "192.0.2.2", "tag=3000")]);
    expect(await n2.ping("192.0.2.2", { netns: "one" })).toBe(true);
    expect((await n2.nucleon("apply")).warnings).toEqual([]);
    const reached = [
      n2.ping("192.0.2.2", { netns: "one" }),
      ...[WEB1, WEB2].map((ip) => n2.ping(ip, { netns: "stray" })),
    ];
    expect(await Promise.all(reached)).toEqual([true, true, true]);
    await Promise.all(["one", "two"].map(unplug));
  });
});

test("the MAC of a port without port security follows the guest that takes it over, and comes back", async () => {
  const open = cloud();
  open.ports[0].port_security_enabled = false;
  open.ports[1] = { ...open.ports[1], security_groups: [], port_security_enabled: false };
  await lab.apply(open, "--yes");
  const [web1, web2, db1] = ["web1", "web2", "db1"].map((name) => lab.on(name));
  expect(await db1.ping(WEB1)).toBe(true);

  // The router is on web1's node, and keeps web1's MAC for the address.
  await web1.run(`ip address del ${WEB1}/24 dev eth0`);
  await web2.sh(`ip link add taken link eth0 address ${open.ports[0].mac_address} type macvlan
    sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.taken.rp_filter=0 net.ipv4.conf.all.arp_ignore=1
    ip address add ${WEB1}/32 dev taken; ip link set taken up; arping -U -c1 -I taken ${WEB1}`);
  expect(await db1.ping(WEB1)).toBe(true);

  await web2.run("ip link del taken");
  await web1.sh(
    `ip address add ${WEB1}/24 dev eth0; ip route replace default via 10.0.1.1; arping -U -c1 -I eth0 ${WEB1}`,
  );
  expect(await db1.ping(WEB1)).toBe(true);
});

test("a port that is plugged as a trunk of the dead VLAN becomes an access port, and is given back as it was", async () => {
  const { tap } = lab.on("web2").info;
  const columns = () => n2.run(`ovs-vsctl get Port ${tap} tag vlan_mode trunks`);
  const tag = await tagOf("web2");
  await n2.sh(`id=$(ovs-vsctl get Interface ${tap} external_ids:iface-id); ovs-vsctl del-port ${tap}
    ovs-vsctl add-port br-int ${tap} tag=4095 vlan_mode=trunk trunks=4095 -- set Interface ${tap} external_ids:iface-id=$id`);
  await n2.nucleon("apply");
  expect([await columns(), await lab.on("web2").ping(WEB1)]).toEqual([`${tag}\n[]\n[]`, true]);
  expect((await n2.nucleon("apply")).changed).toBe(false);

  await n2.sh(`ovs-vsctl remove Interface ${tap} external_ids iface-id; nucleon apply`);
  expect(await columns()).toBe("4095\ntrunk\n[4095]");
});
