import { addressOf, bitsOf, contains, ipFromBytes, prefixOf } from "../addresses/ip.ts";
import { errnoOf } from "../errors.ts";
import { type Argv, CommandError, type Exec } from "../exec/exec.ts";
import { insideNamespace } from "../exec/setns.ts";
import { AF_INET, AF_INET6, attribute, attributesOf, NETLINK_NETFILTER, withNetlink } from "./netlink.ts";
import type { ConnectionFilter } from "./objects.ts";

const Message = { GET: 0x101, DELETE: 0x102 };
const Entry = { ORIGINAL: 1, REPLY: 2, ZONE: 18 };
const NESTED = 0x8000;

function tupleOf(bytes: Buffer | undefined): { source: string; destination: string; protocol?: number } {
  const [, ip, protocol] = attributesOf(bytes);
  const [, source4, destination4, source6, destination6] = attributesOf(ip);
  return {
    source: ipFromBytes(source4 ?? source6 ?? []),
    destination: ipFromBytes(destination4 ?? destination6 ?? []),
    protocol: attributesOf(protocol)[1]?.[0],
  };
}

const within = (wanted: string | undefined, ip: string): boolean => wanted === undefined || contains(wanted, ip);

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
  const argv: Argv = [
    "conntrack",
    "-D",
    "-f",
    `ipv${filter.family}`,
    ...Object.entries(selectors).flatMap(([flag, value]) => (value === undefined ? [] : [flag, String(value)])),
  ];
  const { status, stderr } = await exec.run(argv, { netns, mayFail: true });
  // It also fails when nothing matched.
  if (status !== 0 && !stderr.includes("0 flow entries")) throw new CommandError(argv, stderr, netns);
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
