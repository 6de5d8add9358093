import { addressOf, bitsOf, contains, ipFromBytes, prefixOf } from "../addresses/ip.ts";
import { errnoOf } from "../errors.ts";
import { type Argv, CommandError, type Exec } from "../exec/exec.ts";
import { insideNamespace } from "../exec/setns.ts";
import { AF_INET, AF_INET6, attribute, attributesOf, NETLINK_NETFILTER, withNetlink } from "./netlink.ts";
import type { ConnectionFilter } from "./objects.ts";

const Message = { GET: 0x101, DELETE: 0x102 };
const Entry = { ORIGINAL: 1, REPLY: 2, STATUS: 3, ZONE: 18 };
const SEEN_REPLY = 0x2;
const NESTED = 0x8000;

interface Tuple {
  source: string;
  destination: string;
  protocol?: number;
  sourcePort?: number;
  destinationPort?: number;
}

function tupleOf(bytes: Buffer | undefined): Tuple {
  const [, ip, protocol] = attributesOf(bytes);
  const [, source4, destination4, source6, destination6] = attributesOf(ip);
  const [, number, sourcePort, destinationPort] = attributesOf(protocol);
  return {
    source: ipFromBytes(source4 ?? source6 ?? []),
    destination: ipFromBytes(destination4 ?? destination6 ?? []),
    protocol: number?.[0],
    sourcePort: sourcePort?.readUInt16BE(),
    destinationPort: destinationPort?.readUInt16BE(),
  };
}

const within = (wanted: string | undefined, ip: string): boolean => wanted === undefined || contains(wanted, ip);

const inRange = (range: [number, number] | undefined, port = -1): boolean =>
  range === undefined || (range[0] <= port && port <= range[1]);

const hasPorts = (filter: ConnectionFilter, tuple: Partial<Tuple>): boolean =>
  inRange(filter.sourcePorts, tuple.sourcePort) && inRange(filter.destinationPorts, tuple.destinationPort);

type Selectors = Record<string, string | number | undefined>;

/** Selects the entries of a `conntrack -L` that match the rest of the filter. A line's first tuple is the original one. */
function selectorsIn(listing: string, filter: ConnectionFilter): Iterable<Selectors> {
  const found = new Map<string, Selectors>();
  for (const [line, src, dst, sport, dport] of listing.matchAll(/src=(\S+) dst=(\S+) sport=(\d+) dport=(\d+).*/g)) {
    if (!hasPorts(filter, { sourcePort: Number(sport), destinationPort: Number(dport) })) continue;
    if (filter.unreplied && !line.includes("[UNREPLIED]")) continue;
    const selectors = filter.unreplied
      ? { "-s": src, "-d": dst, "--sport": sport, "--dport": dport }
      : { "--sport": filter.sourcePorts && sport, "--dport": filter.destinationPorts && dport };
    found.set(JSON.stringify(selectors), selectors);
  }
  return found.values();
}

function endByNetlink(filters: readonly ConnectionFilter[]): void {
  withNetlink(NETLINK_NETFILTER, (netlink) => {
    for (const [family, ofFamily] of Map.groupBy(filters, (filter) => filter.family)) {
      const header = Buffer.from([family === 4 ? AF_INET : AF_INET6, 0, 0, 0]);
      for (const body of netlink.dump(Message.GET, header)) {
        const fields = attributesOf(body, 4);
        const [tuple, zone] = [fields[Entry.ORIGINAL], fields[Entry.ZONE]];
        const original = tupleOf(tuple);
        const matches = (filter: ConnectionFilter): boolean =>
          (filter.zone ?? 0) === (zone?.readUInt16BE() ?? 0) &&
          (filter.protocol ?? original.protocol) === original.protocol &&
          hasPorts(filter, original) &&
          !(filter.unreplied && (fields[Entry.STATUS]?.readUInt32BE() ?? 0) & SEEN_REPLY) &&
          within(filter.source, original.source) &&
          within(filter.destination, original.destination) &&
          within(filter.replySource, tupleOf(fields[Entry.REPLY]).source) &&
          within(filter.replyDestination, tupleOf(fields[Entry.REPLY]).destination);
        if (!tuple || !ofFamily.some(matches)) continue;
        try {
          netlink.request(
            Message.DELETE,
            Buffer.concat([
              header,
              attribute(Entry.ORIGINAL | NESTED, tuple),
              ...(zone ? [attribute(Entry.ZONE, zone)] : []),
            ]),
          );
        } catch (error) {
          if (errnoOf(error) !== "ENOENT") throw error;
        }
      }
    }
  });
}

async function endByCommand(exec: Exec, netns: string | undefined, filter: ConnectionFilter): Promise<void> {
  const short = (cidr?: string): string | undefined =>
    cidr && prefixOf(cidr) === bitsOf(filter.family) ? addressOf(cidr) : cidr;
  const selectors = {
    "-w": filter.zone,
    "-p": filter.protocol,
    "-s": short(filter.source),
    "-d": short(filter.destination),
    "-r": short(filter.replySource),
    "-q": short(filter.replyDestination),
  };
  const conntrack = async (verb: "-L" | "-D", more: Selectors = {}): Promise<string> => {
    const words = Object.entries({ ...selectors, ...more }).flatMap(([flag, value]) =>
      value === undefined ? [] : [flag, String(value)],
    );
    const argv: Argv = ["conntrack", verb, "-f", `ipv${filter.family}`, ...words];
    const { status, stdout, stderr } = await exec.run(argv, { netns, mayFail: true });
    // conntrack(8) also exits non-zero when nothing matched.
    if (status !== 0 && !stderr.includes("0 flow entries")) throw new CommandError(argv, stderr, netns);
    return stdout;
  };
  if (!filter.sourcePorts && !filter.destinationPorts && !filter.unreplied) return void (await conntrack("-D"));
  // conntrack(8) takes no port range, so list the entries and delete those that match.
  for (const more of selectorsIn(await conntrack("-L"), filter)) await conntrack("-D", more);
}

/** Ends the matching connections. A filter without a zone means zone 0, never all zones. */
export async function endConnections(
  exec: Exec,
  netns: string | undefined,
  filters: readonly ConnectionFilter[],
): Promise<void> {
  if (exec.direct) return insideNamespace(netns, () => endByNetlink(filters));
  for (const filter of filters) await endByCommand(exec, netns, filter);
}
