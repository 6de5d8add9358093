// Watches a node from outside: datagrams go in by the switch's control socket, and come out in captures.
import { readFileSync, watch } from "node:fs";
import { OvsdbSocket } from "../../../src/ovs-lib/ovsdb-socket.ts";
import { frameOf } from "../../e2e/support/frames.ts";
import type { DummySwitch } from "./dummy-switch.ts";
import { gatewayOf, OPEN_PORT, type Port } from "./tenants.ts";

const DEADLINE_MS = 300_000;

/** From a guest to a UDP port of another of its tenant. */
export interface Path {
  from: Port;
  to: Port;
  port: number;
}

export const bothWays = ([a, b]: readonly Port[], port = OPEN_PORT): Path[] => [
  { from: a, to: b, port },
  { from: b, to: a, port },
];

let datagrams = 0;

class Prober implements Disposable {
  /** When each path first carried a datagram. */
  readonly passed = new Map<Path, number>();
  private readonly sent = new Map<string, Path>();
  private readonly control: OvsdbSocket;
  private readonly watcher: ReturnType<typeof watch>;
  private readonly folder: string;

  constructor({ captures, controlSocket }: DummySwitch) {
    this.folder = captures;
    // The control socket speaks the same JSON-RPC as the database.
    this.control = new OvsdbSocket(controlSocket);
    this.watcher = watch(this.folder, (_, name) => name && this.collect(name));
  }

  /** Reads what has left by a guest's port. */
  private collect(guest: string): void {
    for (const [mark] of readFileSync(`${this.folder}/${guest}`, "latin1").matchAll(/probe\d{13}/g)) {
      const path = this.sent.get(mark);
      if (path?.to.name === guest && !this.passed.has(path)) this.passed.set(path, performance.now());
    }
  }

  /** Each datagram has a source port of its own, so that none passes as part of a known connection. */
  private send(path: Path): Promise<unknown> {
    const { from, to, port } = path;
    const mark = `probe${String(++datagrams).padStart(13, "0")}`;
    const macs = { srcMac: from.mac, dstMac: (from.side === to.side ? to : gatewayOf(from.tenant, from.side)).mac };
    const packet = { ...macs, src: from.ip, dst: to.ip, sourcePort: 10_000 + (datagrams % 50_000), port };
    this.sent.set(mark, path);
    const frame = frameOf(packet, [...Buffer.from(mark)]).toString("hex");
    return this.control.call("netdev-dummy/receive", [from.name, frame], DEADLINE_MS).catch((error) => {
      // A guest that is not plugged yet sends nothing.
      if (!error.message.includes("no such dummy netdev")) throw error;
    });
  }

  /** Sends on each path. It lasts `waitMs`, or until the switch has taken them all. */
  async round(paths: readonly Path[], waitMs: number): Promise<void> {
    await Promise.all([Bun.sleep(waitMs), ...paths.map((path) => this.send(path))]);
  }

  [Symbol.dispose](): void {
    this.watcher.close();
    this.control.close();
  }
}

/** Milliseconds from the start of `act` until every path has carried a datagram. */
export async function untilPassing(dummy: DummySwitch, paths: readonly Path[], act: () => unknown): Promise<number> {
  using prober = new Prober(dummy);
  const began = performance.now();
  await act();
  for (let waiting = paths, isOpening = false; waiting.length > 0; ) {
    const elapsed = performance.now() - began;
    if (elapsed > DEADLINE_MS) throw new Error(`nothing passes from ${waiting[0].from.name} to ${waiting[0].to.name}`);
    // Probes take the switch's time. So they slow down, and try only two paths while none opens.
    await prober.round(isOpening ? waiting : waiting.slice(-2), Math.max(4, elapsed * 0.03));
    const rest = waiting.filter((path) => !prober.passed.has(path));
    [isOpening, waiting] = [rest.length < waiting.length, rest];
  }
  return Math.max(...prober.passed.values()) - began;
}

export async function requireShut(dummy: DummySwitch, paths: readonly Path[]): Promise<void> {
  using prober = new Prober(dummy);
  await prober.round(paths, 0);
  await Bun.sleep(100);
  const [open] = prober.passed.keys();
  if (open) throw new Error(`port ${open.port} of ${open.to.name} is open to ${open.from.name}, and should not be`);
}
