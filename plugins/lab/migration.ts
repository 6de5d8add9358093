// A hypervisor's part in a live migration. The guest gets a second tap on its destination, and is then switched over to it.
//
//   guest eth0 - end - hop (a bridge in the fabric) - wire - tap
//
// A veth has only one far end, so a guest's first migration takes its tap into the fabric, as `end`.
import { BROADCAST_MAC, macToBytes } from "nucleon/internal";
import { hybridUnplugCommands } from "./hybrid-plug.ts";
import { type Lab, portOf, switchDeviceOf } from "./lab.ts";
import type { Started } from "./lab-folder.ts";
import { hasLink } from "./links.ts";
import { FABRIC, GUEST_DEVICE, type GuestPort } from "./machine.ts";

/** The pauses between QEMU's five announcements. */
const ANNOUNCEMENT_PAUSES_MS = [0, 50, 150, 250, 350];

const linkOf = ({ tap }: GuestPort, prefix: string): string => tap.replace("tap", prefix);

/** The RARP request with which QEMU announces a guest's MAC, padded to the least size of a frame. */
function rarpFrame(mac: string): Buffer {
  const own = [...macToBytes(mac)];
  const addresses = [...own, 0, 0, 0, 0];
  const header = [...macToBytes(BROADCAST_MAC), ...own, 0x80, 0x35, 0, 1, 0x08, 0, 6, 4, 0, 3];
  return Buffer.concat([Buffer.from([...header, ...addresses, ...addresses])], 60);
}

export class LiveMigration {
  private readonly fabric: Started;

  /** Without `plugs`, the taps' ports in OVSDB are left to another program. */
  constructor(
    private readonly lab: Lab,
    private guest: Started,
    private readonly plugs: boolean,
  ) {
    this.fabric = lab.folder.get(FABRIC);
  }

  private get port(): GuestPort {
    return portOf(this.guest);
  }

  private save(fields: Partial<GuestPort>): void {
    this.guest = { ...this.guest, port: { ...this.port, ...fields } };
    this.lab.folder.save(this.guest);
  }

  /** Gives the guest a tap on the node, behind which nothing runs yet. */
  async prepare(node: Started): Promise<void> {
    const { lab, fabric, port } = this;
    const { tap, mtu } = port;
    const wire = port.migration?.wire ?? linkOf(port, hasLink(fabric, linkOf(port, "wia")) ? "wib" : "wia");
    this.save({ migration: { node: node.name, wire } });
    if (!hasLink(node, tap))
      await lab.ip(fabric, [
        `link add name ${wire} mtu ${mtu} up type veth peer name ${tap} mtu ${mtu} netns ${node.pid}`,
      ]);
    await lab.readyTaps(node, [port]);
    if (this.plugs) await lab.addPorts(node, [port]);
  }

  async abort(): Promise<void> {
    const { migration } = this.port;
    if (!migration) return;
    const node = this.lab.folder.get(migration.node);
    if (!node.off) await this.removeTap(node);
    this.save({ migration: undefined });
  }

  /** Pauses the guest on its node, resumes it on the prepared one, and announces it there. */
  async finish(source: Started, destination: Started): Promise<void> {
    const { lab, fabric, port } = this;
    const [hop, wire] = [linkOf(port, "hop"), port.migration?.wire as string];
    const hasHop = hasLink(fabric, hop);
    const former = hasHop ? [`link set dev ${linkOf(port, wire.startsWith("wia") ? "wib" : "wia")} nomaster`] : [];
    const bridge = await lab.switchOf(destination).bridgeOf(switchDeviceOf(destination, port.tap));
    await lab.ip(fabric, [
      ...(hasHop ? former : await this.takeTap(source, hop)),
      `link set dev ${wire} master ${hop}`,
    ]);
    this.save({ node: destination.name, migration: undefined });
    await Promise.all([this.announce(destination, bridge), this.removeTap(source)]);
  }

  /** Moves the tap into the fabric, and returns the commands that put it on a new bridge there. */
  private async takeTap(source: Started, hop: string): Promise<string[]> {
    const { lab, port } = this;
    const end = linkOf(port, "end");
    // A VM never loses its carrier on the way, and so keeps its neighbours.
    await lab.sysctl(this.guest, [
      `net/ipv4/conf/${GUEST_DEVICE}/arp_evict_nocarrier=0`,
      `net/ipv6/conf/${GUEST_DEVICE}/ndisc_evict_nocarrier=0`,
    ]);
    await lab.moveTaps([port.tap], source, this.fabric);
    return [
      `link add name ${hop} up type bridge forward_delay 0 ageing_time 0 mcast_snooping 0`,
      `link set dev ${port.tap} name ${end}`,
      `link set dev ${end} master ${hop} up`,
    ];
  }

  private async announce(node: Started, bridge: string): Promise<void> {
    const { tap, mac } = this.port;
    for (const pause of ANNOUNCEMENT_PAUSES_MS) {
      await Bun.sleep(pause);
      await this.lab.switchOf(node).inject(bridge, switchDeviceOf(node, tap), rarpFrame(mac));
    }
  }

  private async removeTap(node: Started): Promise<void> {
    const { tap } = this.port;
    if (this.plugs) await this.lab.removePorts(node, [tap]);
    const commands = [
      ...(node.hybrid && hasLink(node, linkOf(this.port, "qbr")) ? hybridUnplugCommands(tap) : []),
      ...(hasLink(node, tap) ? [`link delete dev ${tap}`] : []),
    ];
    if (commands.length > 0) await this.lab.ip(node, commands);
  }
}
