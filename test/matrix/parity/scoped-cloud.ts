// A router between networks of three address scopes, and what must pass it.
//
//   open       in the external network's scopes: open1 and open3 on n2, open2 on n1
//   red, rose  in scopes of their own: red1 and red2 on n2, rose1 on n1. red2 has a floating IP.
//   none       in no scope: none1 on n2
import type { Machine } from "../../e2e/support/lab.ts";
import { OUTSIDE, OUTSIDE6, type ParityCloud, upperPartOf } from "./cloud.ts";

const NETWORKS = { open: 1, red: 2, rose: 3, none: 4 };
const NODES = { open1: "n2", open2: "n1", open3: "n2", red1: "n2", red2: "n2", rose1: "n1", none1: "n2" };
/** The others have only IPv4, since every subnet costs neutron-server seconds. */
const familiesOf = (network: string) => (["open", "red"].includes(network) ? [4, 6] : [4]);
type Guest = keyof typeof NODES;

export class ScopedCloud {
  snat = "";
  floating = "";
  private readonly tag: string;

  /** Its addresses are in 10.`number`.0.0/16 and 2001:db8:`number`::/48. */
  constructor(
    private readonly cloud: ParityCloud,
    readonly distributed: boolean,
    private readonly number: number,
  ) {
    this.tag = `s${number}`;
  }

  name = (what: string): string => `${this.tag}-${what}`;
  id = (what: string): string => this.cloud.id[this.name(what)];
  on = (guest: Guest): Machine => this.cloud.on(this.name(guest));

  private prefix(network: string, family: number): string {
    return family === 4 ? `10.${this.number}.${NETWORKS[network]}.` : `2001:db8:${this.number}:${NETWORKS[network]}::`;
  }

  private cidr = (network: string, family: number): string =>
    this.prefix(network, family) + (family === 4 ? "0/24" : "/64");

  ip = (guest: Guest, family = 4): string => `${this.prefix(guest.slice(0, -1), family)}2${guest.at(-1)}`;

  private async addNetworks(): Promise<string[]> {
    const { cloud, name, id } = this;
    const subnets = [];
    for (const ip_version of [4, 6]) await cloud.make("address-scopes", name(`red${ip_version}-scope`), { ip_version });
    for (const network of Object.keys(NETWORKS)) {
      await cloud.make("networks", name(network), { name: name(network) });
      for (const ip_version of familiesOf(network)) {
        const [cidr, subnet] = [this.cidr(network, ip_version), `${network}-v${ip_version}`];
        const scope = { open: cloud.id[`scope${ip_version}`], none: null }[network];
        const address_scope_id = scope === undefined ? id(`red${ip_version}-scope`) : scope;
        await cloud.make("subnetpools", name(`${subnet}-pool`), {
          name: name(subnet),
          prefixes: [cidr],
          address_scope_id,
        });
        const gateway_ip = `${this.prefix(network, ip_version)}1`;
        const fields = { network_id: id(network), subnetpool_id: id(`${subnet}-pool`), ip_version, cidr, gateway_ip };
        await cloud.make("subnets", name(subnet), {
          ...fields,
          enable_dhcp: false,
          ...(ip_version === 4 && { allocation_pools: upperPartOf(cidr) }),
        });
        subnets.push(name(subnet));
      }
    }
    return subnets;
  }

  private async addGuest(guest: Guest): Promise<void> {
    const network = guest.slice(0, -1);
    const fields = { fixed_ips: familiesOf(network).map((family) => ({ ip_address: this.ip(guest, family) })) };
    const place = { node: NODES[guest], network: this.name(network), ip: this.ip(guest), fields };
    const machine = await this.cloud.addGuest(this.name(guest), place);
    if (familiesOf(network).includes(6))
      await machine.sh(`ip address add ${this.ip(guest, 6)}/64 dev eth0 nodad
      ip -6 route replace default via ${this.prefix(network, 6)}1`);
    await machine.listen(80);
  }

  async build(): Promise<this> {
    const { cloud, name, id, distributed } = this;
    this.snat = await cloud.addRouter(name("router"), await this.addNetworks(), { distributed });
    await Promise.all(Object.keys(NODES).map((guest) => this.addGuest(guest as Guest)));
    this.floating = await cloud.addFloatingIp(name("red2"));
    await cloud.expect("the floating IP's status", "ACTIVE", () => cloud.statusOf("floatingips", name("red2-fip")));

    const { external_gateway_info: gateway } = await cloud.neutron.show("routers", id("router"));
    const gateway6 = gateway.external_fixed_ips.find(({ ip_address }) => ip_address.includes(":")).ip_address;
    await cloud.on("outside").sh(`ip route add 10.${this.number}.0.0/16 via ${this.snat}
      ip route add 2001:db8:${this.number}::/48 via ${gateway6}`);
    if (!distributed) return this;
    // As a BGP speaker would announce it: open1 is reached by its own node.
    const query = `ports?device_owner=network:floatingip_agent_gateway&binding:host_id=n2&network_id=${cloud.id.public}`;
    await cloud.expect("n2's gateway port", 1, async () => (await cloud.neutron.list(query)).length);
    const [{ fixed_ips }] = await cloud.neutron.list(query);
    const direct = fixed_ips.find(({ ip_address }) => ip_address.includes(".")).ip_address;
    await cloud.on("outside").run(`ip route add ${this.ip("open1")} via ${direct}`);
    return this;
  }

  async passes(what: string, from: Machine, to: string, seenAs: string): Promise<void> {
    await this.cloud.expect(what, seenAs, () => from.tcp(to, 80, { seconds: 2 }));
  }

  async isShut(what: string, from: Machine, to: string): Promise<void> {
    await this.cloud.expect(what, undefined, () => from.tcp(to, 80, { seconds: 1 }));
  }

  /** What both kinds of agents do alike. */
  async check(): Promise<void> {
    const { on, ip, snat, floating } = this;
    const outside = this.cloud.on("outside");
    await Promise.all([
      this.passes("within a scope", on("red1"), ip("rose1"), ip("red1")),
      this.passes("out without NAT", on("open1"), OUTSIDE, ip("open1")),
      this.passes("out without NAT, and back by the gateway", on("open3"), OUTSIDE, ip("open3")),
      this.passes("IPv6 out", on("open1"), OUTSIDE6, ip("open1", 6)),
      this.passes("in without NAT", outside, ip("open1"), OUTSIDE),
      this.passes("in by the gateway", outside, ip("open2"), OUTSIDE),
      this.passes("IPv6 in", outside, ip("open2", 6), OUTSIDE6),
      this.passes("SNAT out of another scope", on("red1"), OUTSIDE, snat),
      this.passes("SNAT out of no scope", on("none1"), OUTSIDE, snat),
      this.passes("out by a floating IP", on("red2"), OUTSIDE, floating),
      this.passes("in by a floating IP", outside, floating, OUTSIDE),
      this.passes("from a floating IP's guest into the external scope", on("red2"), ip("open1"), ip("red2")),
    ]);
    await Promise.all([
      ...[4, 6].flatMap((family) => [
        this.isShut(`IPv${family} between scopes`, on("red1"), ip("open1", family)),
        this.isShut(`IPv${family} the other way`, on("open1"), ip("red2", family)),
        this.isShut(`IPv${family} in to another scope`, outside, ip("red1", family)),
      ]),
      this.isShut("from no scope", on("none1"), ip("rose1")),
      this.isShut("in to no scope", outside, ip("none1")),
      this.isShut("IPv6 out of another scope", on("red1"), OUTSIDE6),
    ]);
  }
}
