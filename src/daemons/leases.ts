import { addressOf, contains, familyOf, ipToBytes } from "../addresses/ip.ts";
import { macToBytes } from "../addresses/mac.ts";
import { change, type PlanContext, type Step } from "../engine/plan.ts";
import type { Exec } from "../exec/exec.ts";
import { insideNamespace } from "../exec/setns.ts";
import { sendDatagram } from "../ip-lib/device-calls.ts";
import { idIn } from "../ip-lib/plan-contents.ts";
import { readIfPresent, writeAtomically } from "../util/files.ts";
import { asFile, lines } from "../util/text.ts";
import type { LeasesObject } from "./objects.ts";
import { eventually } from "./processes.ts";

export interface Lease {
  /** Seconds since 1970; 0 for never. */
  expires: number;
  /** For IPv6, the identity association's number. */
  mac: string;
  ip: string;
  hostname?: string;
  clientId?: string;
}

/** The expiry of a lease that this server has not given, but that its guest may hold from another. */
const PRESUMED = 2 ** 31 - 1;

/** Undefined for the line with the server's DUID. */
function parseLease(line: string): Lease | undefined {
  const [expires, mac, ip, hostname, clientId] = line.split(" ").map((word) => (word === "*" ? undefined : word));
  return mac && ip ? { expires: Number(expires), mac, ip, hostname, clientId } : undefined;
}

const allLeases = (file: string): Lease[] => lines(readIfPresent(file) ?? "").flatMap((line) => parseLease(line) ?? []);

/** The leases that a dnsmasq has given. */
export const readLeases = (file: string): Lease[] => allLeases(file).filter(({ expires }) => expires !== PRESUMED);

/**
 * Adds a lease for each port that has none, while dnsmasq is not running. It answers the renewal of a lease that it does
 * not know with a NAK, and the guest drops its address. A DHCPv6 lease names the client's DUID, which cannot be known;
 * there the client is not refused, but rebinds.
 */
export function presumeLeases({ file, allowed, offered, most }: LeasesObject): void {
  const now = Date.now() / 1000;
  const isOver = ({ ip, mac, expires }: Lease): boolean =>
    familyOf(ip) === 4 && (allowed[ip] !== mac || expires === PRESUMED || (expires !== 0 && expires <= now));
  const kept = lines(readIfPresent(file) ?? "").filter((line) => {
    const lease = parseLease(line);
    return !lease || !isOver(lease);
  });
  const holders = new Set(kept.map((line) => parseLease(line)?.mac));
  const presumed = offered
    .filter((ip) => !holders.has(allowed[ip]))
    .map((ip) => `${PRESUMED} ${allowed[ip]} ${ip} * *`);
  // With fewer leases than ports, presumed ones would take the room of guests that do ask.
  writeAtomically(file, asFile([...(kept.length + presumed.length <= most ? presumed : []), ...kept]));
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
const Dhcpv6 = { RELEASE: 8, CLIENT_ID: 1, SERVER_ID: 2, ASSOCIATION: 3, ADDRESS: 5 };

/** The same for DHCPv6 (RFC 8415). */
function releaseMessage6({ ip, mac: association, clientId = "" }: Lease, serverId: string): Buffer {
  const option = (code: number, body: number[]): number[] => [0, code, 0, body.length, ...body];
  const times = [...Buffer.alloc(8)];
  const number = Buffer.alloc(4);
  number.writeUInt32BE(Number(association));
  return Buffer.from([
    ...[Dhcpv6.RELEASE, 0, 0, 1],
    ...option(Dhcpv6.CLIENT_ID, macToBytes(clientId)),
    ...option(Dhcpv6.SERVER_ID, macToBytes(serverId)),
    ...option(Dhcpv6.ASSOCIATION, [...number, ...times, ...option(Dhcpv6.ADDRESS, [...ipToBytes(ip), ...times])]),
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

/** By address: the MAC that was last allowed each IPv6 address, since such a lease does not name one. */
type Holders = Readonly<Record<string, string>>;

function strayLeases({ file, allowed, servers }: LeasesObject, holders: Holders): { lease: Lease; server: string }[] {
  return allLeases(file).flatMap((lease) => {
    const server = servers.find((cidr) => contains(cidr, lease.ip));
    const due = allowed[lease.ip];
    const holder = familyOf(lease.ip) === 4 ? lease.mac : (holders[lease.ip] ?? due);
    // A temporary address, marked by a letter, was the client's own choice.
    const isStray = !lease.mac.startsWith("T") && (due === undefined || due !== holder);
    return server && isStray ? [{ lease, server: addressOf(server) }] : [];
  });
}

/** dnsmasq writes its whole lease file after each release, and its socket holds only so many. */
const MOST_RELEASES = 32;

const isIpv4 = ({ lease }: { lease: Lease }): boolean => familyOf(lease.ip) === 4;

/** Whether so many leases must go that dnsmasq is restarted without them instead. */
export const hasManyStrays = (object: LeasesObject): boolean =>
  strayLeases(object, {}).filter(isIpv4).length > MOST_RELEASES;

/** dnsmasq refuses an address to its new holder while the old one's lease runs. */
export async function planLeases({ host: { exec }, desired, scope, ledger }: PlanContext): Promise<Step[]> {
  const records = ledger.section<Holders>("lease-holders");
  const files = new Set(desired.all("leases").map(({ file }) => file));
  for (const file of Object.keys(records)) if (!files.has(file)) delete records[file];

  return desired.all("leases").flatMap((object): Step[] => {
    if (!scope.namespaces.has(object.netns ?? "")) return [];
    const holders = records[object.file] ?? {};
    const noteHolders = (): void => {
      const entries = Object.entries(object.allowed).filter(([ip]) => familyOf(ip) === 6);
      if (entries.length > 0) records[object.file] = Object.fromEntries(entries);
      else delete records[object.file];
    };
    const all = strayLeases(object, holders);
    const strays = all.filter(isIpv4).length > MOST_RELEASES ? all.filter((stray) => !isIpv4(stray)) : all;
    if (strays.length === 0) {
      noteHolders();
      return [];
    }
    // It is read now, since the reload that comes first makes dnsmasq empty the file for a moment.
    const serverId = /^duid (\S+)$/m.exec(readIfPresent(object.file) ?? "")?.[1] ?? "";
    return [
      {
        phase: "notify",
        netns: object.netns,
        changes: strays.map(({ lease }) => change("lease", idIn(object.netns, lease.ip), lease.mac)),
        needs: exec.direct
          ? []
          : strays.map(({ server }) => (familyOf(server) === 4 ? "dhcp_release" : "dhcp_release6")),
        run: async () => {
          for (const [index, { lease, server }] of strays.entries()) {
            await (familyOf(server) === 4
              ? release(exec, object, lease, server)
              : release6(exec, object, lease, serverId));
            if ((index + 1) % MOST_RELEASES === 0) await Bun.sleep(20);
          }
          if (await eventually(() => strayLeases(object, holders).length === 0, 2000)) noteHolders();
        },
      },
    ];
  });
}
