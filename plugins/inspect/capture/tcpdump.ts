// Runs one tcpdump for each capture point, and merges their packets. It changes nothing on the host.
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CommandError, type HostView, invalidInput, lines, NETNS_DIR, NucleonError } from "nucleon/internal";
import { lineFramer, type Piece, pcapFramer } from "./framing.ts";
import type { CapturePoint } from "./points.ts";

export interface CaptureRequest {
  points: readonly CapturePoint[];
  filter: string;
  format: "text" | "pcap";
  count?: number;
  signal: AbortSignal;
  /** Every tcpdump has its filter and its socket. No output comes before this. */
  onListening(): void;
  /** Whole packets, or whole lines. */
  onOutput(bytes: Buffer, point: CapturePoint): void | Promise<void>;
}

export interface CaptureResult {
  packets: number;
  /** Packets that came faster than they could be read. */
  dropped: number;
}

/** In immediate mode each packet takes a slot of the snapshot's length, so the default buffer would hold eight. */
const BUFFER_KIB = 32768;
/** An offloaded segment of 64 KiB, with its link's header. */
const SNAPSHOT_BYTES = 65600;

function argvOf({ device, vlan }: CapturePoint, { format, filter }: CaptureRequest): ["tcpdump", ...string[]] {
  return [
    "tcpdump",
    ...["-n", "--no-promiscuous-mode", `--interface=${device}`],
    // Otherwise the last second's packets are still in the kernel when Ctrl-C comes.
    ...["--immediate-mode", `--buffer-size=${BUFFER_KIB}`, `--snapshot-length=${SNAPSHOT_BYTES}`],
    // We write the file, since tcpdump gives up root, and AppArmor limits where it may write.
    ...(format === "pcap" ? ["--packet-buffered", "-w", "-"] : ["-l"]),
    ...["--", vlan ? `vlan ${vlan}${filter && ` and (${filter})`}` : filter],
  ];
}

function failureOf(argv: ["tcpdump", ...string[]], { device, netns }: CapturePoint, stderr: string, filter: string) {
  const cause = lines(stderr).findLast((line) => line.startsWith("tcpdump: ")) ?? stderr;
  if (stderr.includes("listening on"))
    return new NucleonError("host-failed", `the capture on ${device} ended: ${cause.replace("tcpdump: ", "")}`);
  // libpcap has many words for a bad filter. What tcpdump says of a device or a privilege names it.
  const isFilters = filter !== "" && cause.startsWith("tcpdump: ") && !/^tcpdump: (\S+: |Couldn't)/.test(cause);
  return isFilters
    ? invalidInput("FILTER", cause.replace("tcpdump: ", ""), "`man pcap-filter` describes the language.")
    : new CommandError(argv, stderr, netns);
}

/** tcpdump keeps a deleted namespace alive, and would go on listening to nothing. */
async function failOnDeletion(netns: string, signal: AbortSignal): Promise<void> {
  const inode = (): number | undefined => statSync(`${NETNS_DIR}/${netns}`, { throwIfNoEntry: false })?.ino;
  for (const first = inode(); inode() === first; ) {
    await sleep(1000, undefined, { signal }).catch(() => {});
    if (signal.aborted) return;
  }
  throw new NucleonError("host-failed", `the capture in ${netns} ended: the namespace was deleted`);
}

export async function capture(exec: HostView["exec"], request: CaptureRequest): Promise<CaptureResult> {
  const { points, count = Infinity } = request;
  const finished = new AbortController();
  const signal = AbortSignal.any([request.signal, finished.signal]);
  const result: CaptureResult = { packets: 0, dropped: 0 };
  const started = Promise.withResolvers<boolean>();
  signal.addEventListener("abort", () => started.resolve(false));
  const listening = new Set<CapturePoint>();
  let hasHeader = false;

  /** Counts a piece, unless it repeats the header or is past the count. */
  function admit({ kind }: Piece): boolean {
    if (kind === "header" ? hasHeader : result.packets >= count) return false;
    hasHeader ||= kind === "header";
    if (kind === "packet" && ++result.packets === count) finished.abort();
    return true;
  }

  async function listen(point: CapturePoint): Promise<void> {
    const argv = argvOf(point, request);
    const child = exec.stream(argv, { netns: point.netns, signal });
    let stderr = "";
    const readErrors = async (): Promise<void> => {
      for await (const chunk of child.stderr) {
        stderr += Buffer.from(chunk).toString();
        if (listening.has(point) || !stderr.includes("listening on")) continue;
        if (listening.add(point).size < points.length) continue;
        request.onListening();
        started.resolve(true);
      }
    };
    const readPackets = async (): Promise<void> => {
      const frame = request.format === "pcap" ? pcapFramer() : lineFramer();
      for await (const chunk of child.stdout) {
        const pieces = (await started.promise) ? frame(chunk).filter(admit) : [];
        if (pieces.length > 0) await request.onOutput(Buffer.concat(pieces.map(({ bytes }) => bytes)), point);
      }
    };
    await Promise.all([readErrors(), readPackets()]).catch(async (error: unknown) => {
      finished.abort();
      await child.exited;
      throw error;
    });
    const status = await child.exited;
    result.dropped += Number(/(\d+) packets? dropped by kernel/.exec(stderr)?.[1] ?? 0);
    if (status !== 0 && !signal.aborted) throw failureOf(argv, point, stderr, request.filter);
  }

  // One that ends takes the others along: half a router's packets would mislead.
  const watches = points.flatMap(({ netns }) => (netns && exec.direct ? failOnDeletion(netns, signal) : []));
  const tasks = [...points.map(listen), ...watches];
  const outcomes = await Promise.allSettled(tasks.map((task) => task.finally(() => finished.abort())));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  return result;
}
