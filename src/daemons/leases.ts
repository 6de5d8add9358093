import { addressOf, contains, familyOf, ipToBytes } from "../addresses/ip.ts";
import { macToBytes } from "../addresses/mac.ts";
import { objectsInScope, recordIndex, releasedKeys } from "../engine/compared.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import type { Exec } from "../exec/exec.ts";
import { insideNamespace } from "../exec/setns.ts";
import { sendDatagram } from "../ip-lib/device-calls.ts";
import { idIn } from "../ip-lib/plan-contents.ts";
import { change } from "../model/change.ts";
import { readIfPresent, writeAtomically } from "../util/files.ts";
import { asFile, lines } from "../util/text.ts";
import type { LeasesObject } from "./objects.ts";
import { eventually } from "./processes.ts";

export interface Lease {
  /** Seconds since 1970; 0 for never. */
  expires: number;
  /** For IPv6, the IAID. */
  mac: string;
  ip: string;
  hostname?: string;
  clientId?: string;
}

/**
 * The expiry that marks a seeded lease: one that this server has not granted, but that the guest may hold from another.
 */
const SEEDED = 2 ** 31 - 1;

/** Undefined for the line with the server's DUID. */
function parseLease(line: string): Lease | undefined {
  const [expires, mac, ip, hostname, clientId] = line.split(" ").map((word) => (word === "*" ? undefined : word));
  return mac && ip ? { expires: Number(expires), mac, ip, hostname, clientId } : undefined;
}

const allLeases = (file: string): Lease[] => lines(readIfPresent(file) ?? "").flatMap((line) => parseLease(line) ?? []);

/** The leases that a dnsmasq has granted, without the seeded ones. */
export const readLeases = (file: string): Lease[] => allLeases(file).filter(({ expires }) => expires !== SEEDED);

/**
 * Seeds the lease file with a lease for each port that has none, while dnsmasq is stopped. Otherwise it NAKs the
 * renewal of an unknown lease, and the guest drops its address. DHCPv6 is not seeded: its leases name the client's
 * DUID, which cannot be known, and its clients rebind instead of being refused.
 */
export function seedLeases({ file, allowed, offered, most }: LeasesObject): void {
  const now = Date.now() / 1000;
  const isInvalid = ({ ip, mac, expires }: Lease): boolean =>
    familyOf(ip) === 4 && (allowed[ip] !== mac || expires === SEEDED || (expires !== 0 && expires <= now));
  const kept = lines(readIfPresent(file) ?? "").filter((line) => {
    const lease = parseLease(line);
    return !lease || !isInvalid(lease);
  });
  const holders = new Set(kept.map((line) => parseLease(line)?.mac));
  const seeded = offered.filter((ip) => !holders.has(allowed[ip])).map((ip) => `${SEEDED} ${allowed[ip]} ${ip} * *`);
  // Seed nothing when that would exceed the lease limit: seeded leases would crowd out guests that do ask.
  writeAtomically(file, asFile([...(kept.length + seeded.length <= most ? seeded : []), ...kept]));
}

/** The DHCPRELEASE that the client would have sent (RFC 2131). */
function releaseMessage({ ip, mac, clientId }: Lease, server: string): Buffer {
  const message = Buffer.alloc(548);
  const client = clientId ? macToBytes(clientId) : [];
  message.set([1, 1, 6]);
  message.set(ipToBytes(ip), 12);
  message.set(macToBytes(mac), 28);
  message.set(
    [99, 130, 83, 99, 53, 1, 7, 54, 4, ...ipToBytes(server), ...(clientId ? [61, client.length, ...client] : []), 255],
    236,
  );
  return message;
}

const ALL_DHCPV6_SERVERS = "ff02::1:2";
const Dhcpv6 = { RELEASE: 8, CLIENT_ID: 1, SERVER_ID: 2, IA_NA: 3, ADDRESS: 5 };

/** The same for DHCPv6 (RFC 8415). */
function releaseMessage6({ ip, mac: iaid, clientId = "" }: Lease, serverId: string): Buffer {
  const option = (code: number, body: number[]): number[] => [0, code, 0, body.length, ...body];
  const times = [...Buffer.alloc(8)];
  const number = Buffer.alloc(4);
  number.writeUInt32BE(Number(iaid));
  return Buffer.from([
    ...[Dhcpv6.RELEASE, 0, 0, 1],
    ...option(Dhcpv6.CLIENT_ID, macToBytes(clientId)),
    ...option(Dhcpv6.SERVER_ID, macToBytes(serverId)),
    ...option(Dhcpv6.IA_NA, [...number, ...times, ...option(Dhcpv6.ADDRESS, [...ipToBytes(ip), ...times])]),
  ]);
}

async function release6(exec: Exec, { netns, device }: LeasesObject, lease: Lease, serverId: string): Promise<void> {
  const ids = ["--client-id", lease.clientId ?? "", "--server-id", serverId, "--iaid", lease.mac];
  if (exec.direct)
    insideNamespace(netns, () => sendDatagram(device, ALL_DHCPV6_SERVERS, 547, releaseMessage6(lease, serverId)));
  else await exec.run(["dhcp_release6", "--iface", device, "--ip", lease.ip, ...ids], { netns });
}

async function release(exec: Exec, { netns, device }: LeasesObject, lease: Lease, server: string): Promise<void> {
  if (exec.direct) insideNamespace(netns, () => sendDatagram(device, server, 67, releaseMessage(lease, server)));
  else
    await exec.run(["dhcp_release", device, lease.ip, lease.mac, ...(lease.clientId ? [lease.clientId] : [])], {
      netns,
    });
}

/** The MAC that each IPv6 address was last assigned to, since a DHCPv6 lease names no MAC. */
type Holders = Readonly<Record<string, string>>;

function staleLeases(
  { file, allowed, servers, relayed }: LeasesObject,
  holders: Holders,
): { lease: Lease; server: string }[] {
  return allLeases(file).flatMap((lease) => {
    const isRelayed = relayed?.some((cidr) => contains(cidr, lease.ip));
    const server = servers.find((cidr) => contains(cidr, lease.ip)) ?? (isRelayed && !isIpv4({ lease }) && lease.ip);
    const due = allowed[lease.ip];
    const holder = familyOf(lease.ip) === 4 ? lease.mac : (holders[lease.ip] ?? due);
    // Keep temporary addresses (IA_TA, marked `T`), which the client chose itself.
    const isStale = !lease.mac.startsWith("T") && (due === undefined || due !== holder);
    return server && isStale ? [{ lease, server: addressOf(server) }] : [];
  });
}

/** The most DHCPRELEASEs in a burst. dnsmasq rewrites its lease file after each, and its socket buffer is limited. */
const MAX_RELEASES = 32;

const isIpv4 = ({ lease }: { lease: Lease }): boolean => familyOf(lease.ip) === 4;

/**
 * Whether a relayed IPv4 lease holds an address that is now another MAC's. dnsmasq takes a release only under its own id,
 * which for a subnet that it has no address in is whichever address the kernel lists first.
 */
const hasRelayedClash = ({ file, allowed, relayed = [] }: LeasesObject): boolean =>
  relayed.length > 0 &&
  allLeases(file).some(
    ({ ip, mac }) => familyOf(ip) === 4 && (allowed[ip] ?? mac) !== mac && relayed.some((cidr) => contains(cidr, ip)),
  );

/** Whether dnsmasq is restarted without its stale leases, since they are too many for releases, or beyond their reach. */
export const needsFreshLeases = (object: LeasesObject): boolean =>
  staleLeases(object, {}).filter(isIpv4).length > MAX_RELEASES || hasRelayedClash(object);

const BY_FILE = recordIndex("leases", ({ file }) => file);

/** Releases stale leases, since dnsmasq refuses an address to its new port while the old lease is valid. */
export async function planLeases(context: PlanContext): Promise<Step[]> {
  const { exec } = context.host;
  const records = context.ledger.section<Holders>("lease-holders");
  for (const file of releasedKeys(context, BY_FILE, records)) delete records[file];

  return objectsInScope(context, "leases").flatMap((object): Step[] => {
    const holders = records[object.file] ?? {};
    const noteHolders = (): void => {
      const entries = Object.entries(object.allowed).filter(([ip]) => familyOf(ip) === 6);
      if (entries.length > 0) records[object.file] = Object.fromEntries(entries);
      else delete records[object.file];
    };
    const all = staleLeases(object, holders);
    const stale = all.filter(isIpv4).length > MAX_RELEASES ? all.filter((entry) => !isIpv4(entry)) : all;
    if (stale.length === 0) {
      noteHolders();
      return [];
    }
    // Read the server's DUID now: the reload that precedes the releases makes dnsmasq truncate the file for a moment.
    const serverId = /^duid (\S+)$/m.exec(readIfPresent(object.file) ?? "")?.[1] ?? "";
    return [
      {
        phase: "notify",
        netns: object.netns,
        changes: stale.map(({ lease }) => change("lease", idIn(object.netns, lease.ip), lease.mac)),
        needs: exec.direct
          ? []
          : stale.map(({ server }) => (familyOf(server) === 4 ? "dhcp_release" : "dhcp_release6")),
        run: async () => {
          for (const [index, { lease, server }] of stale.entries()) {
            await (familyOf(server) === 4
              ? release(exec, object, lease, server)
              : release6(exec, object, lease, serverId));
            if ((index + 1) % MAX_RELEASES === 0) await Bun.sleep(20);
          }
          if (await eventually(() => staleLeases(object, holders).length === 0, 2000)) noteHolders();
        },
      },
    ];
  });
}
