// A member's wide allowed address pair counts for that member, and for nobody else.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Packet, UDP, Wire } from "../support/frames.ts";
import { Lab } from "../support/lab.ts";

const GUESTS = { tunnel: 10, store: 11, router: 12 };
type Guest = keyof typeof GUESTS;
const macOf = (guest: Guest) => `fa:16:3e:00:07:${GUESTS[guest]}`;
const storeAt = (remote: string) => (remote.includes(":") ? "fd07::11" : "10.7.0.11");

const port = (name: Guest, host: string, fields: object) => ({
  name,
  network_id: "net",
  mac_address: macOf(name),
  fixed_ips: [`10.7.0.${GUESTS[name]}`, `fd07::${GUESTS[name]}`],
  "binding:host_id": host,
  ...fields,
});

const rules = (direction: string, number: number, remote_group_id?: string) =>
  ["IPv4", "IPv6"].map((ethertype) => ({
    direction,
    ethertype,
    protocol: "udp",
    port_range_min: number,
    port_range_max: number,
    remote_group_id,
  }));

const [MEMBERS_IN, MEMBERS_OUT, ANYONE] = [700, 701, 702];

/** `router` has no port security, and so can hand over a packet from any address, as a router does. */
const cloudWith = (firewall_driver: string, pairs: string[], { open = true } = {}) => ({
  config: { agent: { tunnel_types: "vxlan" }, securitygroup: { firewall_driver } },
  hosts: [{ name: "n1", local_ip: "198.51.100.11" }],
  networks: [{ name: "net", mtu: 1400 }],
  subnets: ["10.7.0.0/24", "fd07::/64"].map((cidr) => ({ network_id: "net", cidr, enable_dhcp: false })),
  security_groups: [
    {
      name: "crew",
      security_group_rules: [
        ...rules("ingress", MEMBERS_IN, "crew"),
        ...rules("egress", MEMBERS_OUT, "crew"),
        ...["ingress", "egress"].flatMap((direction) => rules(direction, ANYONE, open ? undefined : "crew")),
      ],
    },
    { name: "relay", security_group_rules: [...rules("egress", MEMBERS_IN), ...rules("ingress", MEMBERS_OUT)] },
  ],
  ports: [
    port("tunnel", "n1", { security_groups: ["crew", "relay"], allowed_address_pairs: pairs }),
    port("store", "n1", { security_groups: ["crew"] }),
    port("router", "n1", { port_security_enabled: false }),
  ],
});

const wires = {} as Record<Guest, Wire>;
let lab: Lab;
let nextPort = 20_000;

async function arrives(from: Guest, to: Guest, fields: Omit<Packet, "srcMac" | "dstMac">): Promise<boolean> {
  const packet = { srcMac: macOf(from), dstMac: macOf(to), protocol: UDP, sourcePort: nextPort++, ...fields };
  return Boolean((await wires[from].sendTo(wires[to], [packet]))[0]);
}
const toStore = (by: Guest, src: string, port: number, sourcePort = nextPort++) =>
  arrives(by, "store", { src, dst: storeAt(src), port, sourcePort });
const fromStore = (by: Guest, dst: string, port: number, sourcePort = nextPort++) =>
  arrives("store", by, { src: storeAt(dst), dst, port, sourcePort });

describe.each(["openvswitch", "iptables_hybrid"])("%s", (driver) => {
  async function apply(pairs: string[], options = {}) {
    await lab.apply(cloudWith(driver, pairs, options));
    await lab.on("n1").run("ovs-appctl revalidator/wait");
  }

  beforeAll(async () => {
    lab = await Lab.up(cloudWith(driver, []), { static: true });
    for (const name of Object.keys(GUESTS) as Guest[]) wires[name] = await Wire.of(lab.on(name));
  });
  afterAll(async () => {
    for (const wire of Object.values(wires)) wire.close();
    await lab?.down();
  });

  test.each([
    { pairs: ["0.0.0.0/0", "::/0"], remotes: ["192.0.2.9", "2001:db8::9"] },
    { pairs: ["0.0.0.0/1", "128.0.0.0/1", "::/1", "8000::/1"], remotes: ["10.9.9.9", "192.0.2.9", "fd09::9"] },
    { pairs: ["10.7.0.0/24", "172.16.0.0/12", "fd07::/64"], remotes: ["10.7.0.12", "172.20.0.9", "fd07::12"] },
  ])("with $pairs, only that port gains", async ({ pairs, remotes }) => {
    await apply(pairs);
    for (const remote of remotes)
      expect({
        remote,
        control: [await toStore("router", remote, ANYONE), await fromStore("router", remote, ANYONE)],
        member: [await toStore("tunnel", remote, MEMBERS_IN), await fromStore("tunnel", remote, MEMBERS_OUT)],
        stranger: [await toStore("router", remote, MEMBERS_IN), await fromStore("router", remote, MEMBERS_OUT)],
      }).toEqual({ remote, control: [true, true], member: [true, true], stranger: [false, false] });
  });

  test("replies pass, by a router too; a non-member's connection ends with the rule that allowed it", async () => {
    const remote = "192.0.2.9";
    await apply(["0.0.0.0/0"]);
    expect(await toStore("tunnel", remote, MEMBERS_IN, 9000)).toBe(true);
    expect(await fromStore("router", remote, 9000, MEMBERS_IN)).toBe(true);
    expect(await fromStore("tunnel", remote, MEMBERS_OUT, 9001)).toBe(true);
    expect(await toStore("tunnel", remote, 9001, MEMBERS_OUT)).toBe(true);
    expect(await toStore("router", remote, ANYONE, 9002)).toBe(true);
    expect(await fromStore("router", remote, 9002, ANYONE)).toBe(true);
    expect((await lab.apply(cloudWith(driver, ["0.0.0.0/0"])))[0].changes).toEqual([]);

    await apply(["0.0.0.0/0"], { open: false });
    expect(await fromStore("router", remote, 9002, ANYONE)).toBe(false);
    expect(await toStore("router", remote, ANYONE, 9002)).toBe(false);
  });

  test("a virtual IP, and a site behind the port, count across a router", async () => {
    await apply(["10.7.0.100", "192.168.7.0/24"]);
    for (const remote of ["10.7.0.100", "192.168.7.9"]) expect(await toStore("router", remote, MEMBERS_IN)).toBe(true);
    expect(await toStore("router", "192.168.8.9", MEMBERS_IN)).toBe(false);
  });
});
