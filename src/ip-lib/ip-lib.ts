import { closeSync, statSync, writeFileSync } from "node:fs";
import { errnoOf } from "../errors.ts";
import { CommandError, type Exec } from "../exec/exec.ts";
import { insideNamespace, namespacePath } from "../exec/setns.ts";
import { readIfPresent } from "../util/files.ts";
import { asFile, lines } from "../util/text.ts";
import { offloadsChecksums, sendGratuitousArps, stopChecksumOffload } from "./device-calls.ts";
import type { LinkCache } from "./link-cache.ts";
import { isNamespace, listNamespaces, type NamespaceCache } from "./namespace-cache.ts";
import type { Announcement } from "./objects.ts";
import { readByCommand } from "./read-command.ts";
import { readByNetlink, readMacElsewhere } from "./read-netlink.ts";
import type { Depth, LinkState, NetState } from "./state.ts";

/** These deletions may fail harmlessly: an earlier step may have removed their link or its veth peer, or keepalived an address. */
const REMOVAL = /^((address|route|neigh) del|link del group|link set dev \S+ group) /;
const ALREADY_GONE = /No such (file|process|device)|Cannot find device|[Aa]ddress not found|Cannot assign requested/;
const IPV6_RULE = /^rule .* from \S*:/;

/** The commands of an `ip -force -batch` that the kernel refused. The rest were run. */
export class BatchError extends CommandError {
  constructor(
    readonly refused: readonly string[],
    reason: string,
    netns: string | undefined,
  ) {
    super(["ip", refused[0] ?? "-batch"], reason.trim() || "failed", netns);
  }
}

/** The kernel's networking. As root it uses system calls where they save a process; through a root helper, commands. */
export class IpLib {
  constructor(
    private readonly exec: Exec,
    /** Only a daemon has one. */
    private readonly cache?: { links: LinkCache; namespaces: NamespaceCache },
  ) {}

  /** Each namespace's name, and whether it is mounted: an interrupted `ip netns add` leaves only an empty file. */
  async namespaces(): Promise<ReadonlyMap<string, boolean>> {
    if (this.exec.remote) {
      const listing = await this.exec.output(["ip", "netns", "list"]);
      return new Map(lines(listing).map((line) => [line.split(" ")[0] as string, true]));
    }
    return this.cache?.namespaces.read() ?? listNamespaces();
  }

  /** What tells one namespace from another, whatever it is called. Undefined if it is not there. */
  async inodeOf(netns: string): Promise<string | undefined> {
    const path = namespacePath(netns);
    if (!this.exec.direct) {
      if (path !== netns && !(await this.namespaces()).get(netns)) return undefined;
      return (await this.exec.output(["stat", "-L", "-c", "%i", path], { mayFail: true })).trim() || undefined;
    }
    try {
      return isNamespace(path) ? String(statSync(path).ino) : undefined;
    } catch (error) {
      if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ESRCH") return undefined;
      throw error;
    }
  }

  /** The MAC of a host veth's end in another namespace. It is unknown behind a root helper, and once that end has gone. */
  async peerMacOf({ peerNamespace, peerIndex }: LinkState): Promise<string | undefined> {
    if (!this.exec.direct || peerNamespace === undefined || peerIndex === undefined) return undefined;
    try {
      return readMacElsewhere(peerNamespace, peerIndex);
    } catch (error) {
      if (errnoOf(error) === "ENODEV" || errnoOf(error) === "EINVAL") return undefined;
      throw error;
    }
  }

  /** The devices with a default route from a router advertisement, which `read` leaves out. */
  async advertisedDefaults(netns: string): Promise<string[]> {
    const listing = await this.exec.output(["ip", "-6", "route", "show", "default", "proto", "ra"], { netns });
    return [...listing.matchAll(/ dev (\S+)/g)].map(([, device]) => device as string);
  }

  private canCall(netns: string | undefined): boolean {
    return this.exec.direct || (netns === undefined && !this.exec.remote);
  }

  async read(netns: string | undefined, depth: Depth = "everything"): Promise<NetState> {
    if (!this.canCall(netns)) return readByCommand(this.exec, netns, depth);
    if (netns !== undefined || !this.cache) return insideNamespace(netns, () => readByNetlink(depth));
    const known = this.cache.links.read();
    return depth === "addresses" ? known : { ...readByNetlink(depth), links: known.links, addresses: known.addresses };
  }

  /** Runs `ip` commands in one process. Their words must be names and addresses that have been checked. */
  async batch(netns: string | undefined, commands: readonly string[]): Promise<void> {
    // Run IPv6 rules in a second process, since `ip rule` takes its family only from the command line.
    const { plain = [], ipv6 = [] } = Object.groupBy(commands, (line) => (IPV6_RULE.test(line) ? "ipv6" : "plain"));
    try {
      await this.runBatch(netns, [], plain);
    } finally {
      await this.runBatch(netns, ["-6"], ipv6);
    }
  }

  private async runBatch(netns: string | undefined, options: string[], commands: readonly string[]): Promise<void> {
    if (commands.length === 0) return;
    const { status, stderr } = await this.exec.run(["ip", ...options, "-force", "-batch", "-"], {
      netns,
      input: asFile(commands),
      mayFail: true,
    });
    if (!netns && this.cache && commands.some((line) => line.startsWith("address ")))
      this.cache.links.hasStaleAddresses = true;
    if (status === 0) return;
    const failures = [...stderr.matchAll(/([\s\S]*?)^Command failed -:(\d+)$/gm)].map(([, reason = "", line]) => ({
      command: commands[Number(line) - 1] ?? "-batch",
      reason,
    }));
    if (failures.length === 0) throw new CommandError(["ip", "-batch"], stderr || "failed", netns);
    const refused = failures.filter(({ command, reason }) => !(REMOVAL.test(command) && ALREADY_GONE.test(reason)));
    if (refused[0])
      throw new BatchError(
        refused.map(({ command }) => command),
        refused[0].reason,
        netns,
      );
  }

  /** The values of the keys that exist. */
  async readSysctls(netns: string | undefined, keys: readonly string[]): Promise<Map<string, string | undefined>> {
    if (keys.length === 0) return new Map();
    if (this.canCall(netns))
      return insideNamespace(netns, () => new Map(keys.map((key) => [key, readIfPresent(`/proc/sys/${key}`)?.trim()])));
    const listing = lines(await this.exec.output(["sysctl", "-e", ...keys], { netns, mayFail: true }));
    // sysctl prints a key with its dots and slashes swapped.
    const pathOf = (key: string): string => key.replace(/[./]/g, (mark) => (mark === "." ? "/" : "."));
    return new Map(listing.map((line) => line.split(" = ")).map(([key = "", value]) => [pathOf(key), value]));
  }

  /** Skips a key that this kernel lacks, as it does IPv6's when that is turned off. */
  async writeSysctls(netns: string | undefined, settings: readonly { key: string; value: string }[]): Promise<void> {
    if (settings.length === 0) return;
    if (!this.exec.direct) {
      await this.exec.run(["sysctl", "-e", "-q", "-w", ...settings.map(({ key, value }) => `${key}=${value}`)], {
        netns,
      });
      return;
    }
    insideNamespace(netns, () => {
      for (const { key, value } of settings) {
        try {
          writeFileSync(`/proc/sys/${key}`, value, { flag: "r+" });
        } catch (error) {
          if (errnoOf(error) !== "ENOENT") throw error;
        }
      }
    });
  }

  async offloadsChecksums(netns: string | undefined, device: string): Promise<boolean> {
    if (this.canCall(netns)) return insideNamespace(netns, () => offloadsChecksums(device));
    return /^tx-checksumming: on/m.test(await this.exec.output(["ethtool", "-k", device], { netns }));
  }

  async stopChecksumOffload(netns: string | undefined, device: string): Promise<void> {
    if (this.exec.direct) insideNamespace(netns, () => stopChecksumOffload(device));
    else await this.exec.run(["ethtool", "-K", device, "tx", "off"], { netns });
  }

  /** Sends each address's gratuitous ARPs a second apart, without waiting. */
  announceSlowly(netns: string, addresses: readonly Announcement[]): void {
    for (const { device, ip, rounds } of addresses)
      this.exec.detach(["arping", "-q", "-U", "-c", String(rounds), "-I", device, ip], { netns });
  }

  /** Sends gratuitous ARPs for the addresses, without waiting. */
  announce(byNamespace: ReadonlyMap<string, readonly Announcement[]>): void {
    if (!this.exec.direct) {
      for (const [netns, addresses] of byNamespace) this.announceSlowly(netns, addresses);
      return;
    }
    const sockets: number[] = [];
    try {
      for (const [netns, addresses] of byNamespace)
        insideNamespace(netns, () => {
          const { links } = readByNetlink("addresses");
          const linked = addresses.flatMap((address) => {
            const link = links.get(address.device);
            return link ? [{ ...address, link }] : [];
          });
          sockets.push(sendGratuitousArps(linked));
        });
      // Let a child process close the packet sockets last, since the last close blocks in the kernel for some 10 ms.
      if (sockets.length > 0) this.exec.detach(["sleep", "0.2"], { descriptors: sockets });
    } finally {
      for (const fd of sockets) closeSync(fd);
    }
  }
}
