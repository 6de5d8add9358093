import { existsSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import {
  type Argv,
  addressOf,
  asFile,
  type Exec,
  familyOf,
  NucleonError,
  searchPath,
  selfCommand,
  unique,
} from "nucleon/internal";
import type { Datapath } from "./datapath.ts";
import { Fabric } from "./fabric.ts";
import { hybridLinksOf, hybridPlugCommands, hybridUnplugCommands } from "./hybrid-plug.ts";
import type { LabFolder, Started } from "./lab-folder.ts";
import { hasLags } from "./lags.ts";
import { hasLink } from "./links.ts";
import {
  FABRIC,
  GUEST_DEVICE,
  type GuestPort,
  MANAGEMENT_DEVICE,
  type Machine,
  requireOn,
  TAGGING_BRIDGE,
} from "./machine.ts";
import { inNetworkOf, inside, startSandbox } from "./sandbox.ts";
import { bridgeCommands, Switch } from "./switch.ts";

/** On every machine, this folder holds `nucleon`. */
const LAB_BIN = "/run/lab/bin";

export const LAB_PROGRAMS = [
  ...["unshare", "nsenter", "mount", "sysctl", "ip", "genl", "ethtool"],
  ...["ovsdb-tool", "ovsdb-server", "ovs-vswitchd", "ovs-vsctl", "ovs-appctl", "ovs-ofctl"],
];

/** A host's own disks, and their modes. */
const DISKS = { nucleon: 0o700, neutron: 0o755 };

const RESOLV_CONF = "/etc/resolv.conf";

/** Sysctls that are set explicitly, since a new namespace inherits some from the machine and a lab must not vary. */
const sysctlsOf = ({ name, kind }: Machine): string[] => [
  `kernel.hostname=${name}`,
  `net.ipv4.ip_forward=${Number(kind === "outside")}`,
  `net.ipv6.conf.all.forwarding=${Number(kind === "outside")}`,
  "net.ipv4.conf.all.rp_filter=0",
  "net.ipv4.conf.default.rp_filter=0",
  "net.ipv6.conf.default.accept_dad=0",
  ...(kind === "fabric"
    ? [
        "net.ipv6.conf.default.disable_ipv6=1",
        ...["ip", "ip6", "arp"].map((t) => `net.bridge.bridge-nf-call-${t}tables=0`),
      ]
    : []),
];

const withoutIpv6 = (device: string): string => `net/ipv6/conf/${device}/disable_ipv6=1`;

/** A guest's device on its node's switch. */
export const switchDeviceOf = (node: Machine, tap: string): string => (node.hybrid ? hybridLinksOf(tap).qvo : tap);

/** Builds and changes a lab's machines. Every command runs inside one of them, never in this machine's own network. */
export class Lab {
  constructor(
    readonly exec: Exec,
    readonly folder: LabFolder,
  ) {}

  get datapath(): Datapath {
    return this.folder.find(FABRIC)?.datapath ?? "netdev";
  }

  /** The command line that runs `argv` on a machine, in the current folder and with `nucleon` on its PATH. */
  commandOn(name: string, argv: readonly string[]): Argv {
    const environment = [`--chdir=${process.cwd()}`, "--", `PATH=${LAB_BIN}:${searchPath()}`];
    return inside(requireOn(this.folder.get(name)), ["env", ...environment, ...argv]);
  }

  private async run(machine: Started, ...argv: string[]): Promise<void> {
    await this.exec.run(inside(machine, argv));
  }

  async ip(machine: Started, commands: readonly string[]): Promise<void> {
    if (commands.length > 0)
      await this.exec.run(inNetworkOf(machine, ["ip", "-batch", "-"]), { input: asFile(commands) });
  }

  async sysctl(machine: Started, settings: readonly string[]): Promise<void> {
    if (settings.length > 0) await this.run(machine, "sysctl", "--quiet", "--ignore", "--write", ...settings);
  }

  /**
   * Turns TX checksum offload off for the userspace datapath, which completes no checksums: ping would work, and TCP
   * not.
   */
  private async computeChecksums(machine: Started, device: string): Promise<void> {
    if (this.datapath === "netdev" || machine.port?.vlan) await this.stopOffload(machine, device);
  }

  private stopOffload(machine: Started, device: string): Promise<void> {
    return this.run(machine, "ethtool", "--offload", device, "tx", "off");
  }

  switchOf(machine: Started): Switch {
    return new Switch(this.exec, this.folder, machine);
  }

  private async mountDisks(machine: Started): Promise<void> {
    const mount = (...args: string[]): Promise<void> => this.run(machine, "mount", "--no-mtab", ...args);
    await mount("--types=sysfs", "sysfs", "/sys");
    await mount("--types=tmpfs", "--options=mode=755", "--make-shared", "tmpfs", "/run");
    const root = `/proc/${machine.pid}/root`;
    for (const path of ["/run/netns", "/run/lock", "/run/openvswitch", LAB_BIN])
      mkdirSync(`${root}${path}`, { recursive: true });
    if (selfCommand().length === 1) symlinkSync(process.execPath, `${root}${LAB_BIN}/nucleon`);
    await mount("--bind", `${this.folder.path}/hosts`, "/etc/hosts");
    for (const [name, mode] of Object.entries(DISKS)) {
      const disk = this.folder.fileOf(machine.name, name);
      for (const path of [disk, `/var/lib/${name}`]) mkdirSync(path, { recursive: true, mode });
      await mount("--bind", disk, `/var/lib/${name}`);
    }
  }

  /** Gives the machine its own resolv.conf, which starts empty and survives a reboot. */
  private async mountResolvConf(machine: Started): Promise<void> {
    if (!existsSync(RESOLV_CONF)) return;
    const own = this.folder.fileOf(machine.name, "resolv.conf");
    writeFileSync(own, "", { flag: "a" });
    // Create the mount point: under systemd-resolved the file is a symlink into /run, which is now an empty tmpfs.
    const target = realpathSync(RESOLV_CONF);
    if (target.startsWith("/run/")) {
      const mountPoint = `/proc/${machine.pid}/root${target}`;
      mkdirSync(dirname(mountPoint), { recursive: true });
      writeFileSync(mountPoint, "");
    }
    await this.run(machine, "mount", "--no-mtab", "--bind", own, target);
  }

  private async boot(wanted: Machine): Promise<Started> {
    mkdirSync(this.folder.fileOf(wanted.name), { recursive: true });
    const machine = { ...wanted, ...(await startSandbox(this.exec, this.folder.fileOf(wanted.name, "boot.log"))) };
    this.folder.save(machine);
    await this.mountDisks(machine);
    await this.mountResolvConf(machine);
    await this.sysctl(machine, sysctlsOf(machine));
    return machine;
  }

  private async connect(machine: Started): Promise<void> {
    const { cables } = machine;
    await new Fabric(this).connect(machine);
    await this.sysctl(
      machine,
      cables.filter(({ silent }) => silent).map(({ device }) => withoutIpv6(device)),
    );
    for (const { device } of cables) await this.computeChecksums(machine, device);
    await this.ip(
      machine,
      cables.map(({ device, silent }) => `link set dev ${device} arp ${silent ? "off" : "on"} up`),
    );
  }

  /** Gives a machine the addresses and routes of its record. */
  configure(machine: Started): Promise<void> {
    const { addresses, routes, bridges } = machine;
    const vlans = bridges.flatMap((bridge) => bridge.vlans ?? []);
    const devices = unique(["lo", ...[...addresses, ...vlans].map(({ device }) => device)]);
    return this.ip(machine, [
      ...devices.map((device) => `link set dev ${device} up`),
      ...addresses.map(
        ({ cidr, device }) => `address replace ${cidr} dev ${device}${familyOf(cidr) === 6 ? " nodad" : ""}`,
      ),
      ...routes.map(
        ({ destination, nexthop, device }) =>
          `route replace ${destination} dev ${device}${nexthop ? ` via ${nexthop} onlink` : ""}`,
      ),
    ]);
  }

  /** Starts the fabric, the physical switches: one Linux bridge for each physical network. */
  async startFabric(machines: readonly Machine[], datapath: Datapath): Promise<void> {
    const names = machines.flatMap(({ name, addresses }) =>
      addresses.filter(({ device }) => device === MANAGEMENT_DEVICE).map(({ cidr }) => `${addressOf(cidr)} ${name}`),
    );
    writeFileSync(`${this.folder.path}/hosts`, asFile(["127.0.0.1 localhost", "::1 localhost", ...names]));
    const fabric = await this.boot({ ...(machines.find(({ kind }) => kind === "fabric") as Machine), datapath });
    const switches = unique(machines.flatMap(({ cables }) => cables.map((cable) => cable.switch)));
    await this.ip(
      fabric,
      switches.map((name) => `link add name ${name} up type bridge mcast_snooping 0`),
    );
    if (machines.some(hasLags)) await this.switchOf(fabric).start(datapath);
  }

  /** `returning` are the guests parked in the fabric while the host was off, whose ports are still in OVSDB. */
  async startHost(wanted: Machine, returning: readonly GuestPort[] = []): Promise<Started> {
    const host = await this.boot(wanted);
    await this.connect(host);
    // Move the taps before OVS starts. It would open each as it appears, and write back flags that it read before ours
    // were set.
    await this.moveTaps(
      returning.map(({ tap }) => tap),
      this.folder.get(FABRIC),
      host,
    );
    await this.readyTaps(host, returning);
    if (host.bridges.length > 0) await this.switchOf(host).start(this.datapath);
    await this.configure(host);
    return host;
  }

  /** Starts a guest with its tap in the node that its record names, which has yet to `attach` it. */
  async startGuest(wanted: Machine): Promise<Started> {
    const guest = await this.boot(wanted);
    const { tap, mac, mtu, node = FABRIC } = portOf(guest);
    await this.ip(this.folder.get(node), [
      `link add name ${tap} mtu ${mtu} type veth peer name ${GUEST_DEVICE} address ${mac} mtu ${mtu} netns ${guest.pid}`,
    ]);
    await this.computeChecksums(guest, GUEST_DEVICE);
    await this.ip(guest, [`link set dev ${GUEST_DEVICE} up`]);
    await this.configure(guest);
    return guest;
  }

  async readyTaps(node: Started, ports: readonly GuestPort[]): Promise<void> {
    await this.sysctl(
      node,
      ports.map(({ tap }) => withoutIpv6(tap)),
    );
    await this.ip(
      node,
      ports.map(({ tap }) => `link set dev ${tap} arp off up`),
    );
    const lacksBridge = ({ tap }: GuestPort): boolean => !hasLink(node, hybridLinksOf(tap).qbr);
    if (node.hybrid)
      await this.ip(
        node,
        ports.filter(lacksBridge).flatMap(({ tap, mtu }) => hybridPlugCommands(tap, mtu)),
      );
  }

  /** Plugs taps into the integration bridge, as a hypervisor does. */
  async attach(node: Started, ports: readonly GuestPort[]): Promise<void> {
    await this.readyTaps(node, ports);
    await this.addPorts(node, ports);
  }

  /**
   * Makes guests the subports of another. Open vSwitch does the tagging there, since a kernel may lack 802.1Q. Its
   * userspace datapath only copies the NIC's frames, so the guest itself keeps the untagged ones.
   */
  private async carry(parent: Started, ports: readonly GuestPort[]): Promise<void> {
    if (parent.bridges.length === 0) {
      const { tap, node = FABRIC } = portOf(parent);
      const tagging = { ...parent, bridges: [{ name: TAGGING_BRIDGE, uplink: GUEST_DEVICE }] };
      if (this.datapath !== "netdev") await this.stopOffload(this.folder.get(node), tap);
      await this.switchOf(tagging).start("netdev");
      this.folder.save(tagging);
    }
    await this.switchOf(parent).vsctl(
      ports.map(({ tap, vlan }) => ["--may-exist", "add-port", TAGGING_BRIDGE, tap, `tag=${vlan}`]),
    );
  }

  async addPorts(node: Started, ports: readonly GuestPort[]): Promise<void> {
    if (ports.length === 0) return;
    if (node.kind === "guest") return this.carry(node, ports);
    const shared = node.policyBridge ?? (node.bridges[0]?.name as string);
    await this.switchOf(node).vsctl(
      ports.flatMap(({ tap, id, mac, bridge }) => [
        ...(bridge ? bridgeCommands({ name: bridge }, this.datapath) : []),
        ["--may-exist", "add-port", bridge ?? shared, switchDeviceOf(node, tap)],
        ...Object.entries({ "iface-id": id, "attached-mac": mac, "iface-status": "active" }).map(([key, value]) => [
          ...["set", "Interface", switchDeviceOf(node, tap)],
          `external_ids:${key}=${JSON.stringify(value)}`,
        ]),
      ]),
    );
  }

  async removePorts(node: Started, taps: readonly string[]): Promise<void> {
    if (taps.length > 0)
      await this.switchOf(node).vsctl(taps.map((tap) => ["--if-exists", "del-port", switchDeviceOf(node, tap)]));
  }

  moveTaps(taps: readonly string[], from: Started, to: Started): Promise<void> {
    return this.ip(
      from,
      taps.map((tap) => `link set dev ${tap} netns ${to.pid}`),
    );
  }

  /** Moves a guest to a node, or with none unplugs it. It keeps its addresses and connections, as in a live migration. */
  async move(guest: Started, node: Started | undefined): Promise<void> {
    const port = portOf(guest);
    if (port.migration)
      throw new NucleonError(
        "in-use",
        `${guest.name} is migrating to ${port.migration.node}`,
        "Finish that with `nucleon lab migrate`, or give it --abort.",
      );
    if (port.node !== node?.name) {
      const fabric = this.folder.get(FABRIC);
      const old = port.node ? this.folder.get(port.node) : undefined;
      // The tap of a node that is off is parked in the fabric, and its port goes when the node boots.
      const from = old && !old.off ? old : fabric;
      if (from !== fabric) await this.removePorts(from, [port.tap]);
      if (from !== fabric && port.bridge) await this.switchOf(from).vsctl([["--if-exists", "del-br", port.bridge]]);
      if (from.hybrid) await this.ip(from, hybridUnplugCommands(port.tap));
      await this.moveTaps([port.tap], from, node ?? fabric);
      this.folder.save({ ...guest, port: { ...port, node: node?.name } });
    }
    if (node) await this.attach(node, [port]);
  }
}

export const portOf = (guest: Machine): GuestPort => guest.port as GuestPort;
