// Measures a limit by what it lets through of a short burst. A busy machine can only lose more, or take longer, and the
// bound grows with the time taken: so it never fails a limit that holds.
import { join } from "node:path";
import { expect } from "vitest";
import { type Machine, waitFor } from "../support/machine.ts";

const SCRIPT = ["python3", "-B", "-S", join(import.meta.dirname, "burst.py")];

export interface Path {
  from: Machine;
  to: Machine;
  /** Where the sender sends. With `isReply`, the sender's own address, which the receiver calls first. */
  ip: string;
  isReply?: boolean;
  port?: number;
}

export interface Burst {
  count: number;
  size: number;
  perSecond: number;
}

/** A burst, and the limit that it is to meet, in datagrams. */
export interface Trial extends Burst {
  atOnce: number;
  rate: number;
}

let nextPort = 6000;

export async function sendBurst({ from, to, ip, isReply, port = nextPort++ }: Path, { count, size, perSecond }: Burst) {
  const receiver = to.spawn([...SCRIPT, "receive", String(port), ...(isReply ? [ip] : [])]);
  await receiver.waitForOutput("ready", 120);
  const began = await from.run([
    ...SCRIPT,
    "send",
    ...[port, isReply ? "caller" : ip, count, size, perSecond].map(String),
  ]);
  receiver.write("done\n");
  await receiver.exited;
  const [received, last] = receiver.stdout.split("\n")[1].split(" ").map(Number);
  return { received, seconds: Math.max(0, last - Number(began)) };
}

/** The rule that `BANDWIDTH` meets: ten of its frames at once, and ten more each second. */
export const bandwidthLimit = (direction: string) => ({ direction, max_kbps: 80, max_burst_kbps: 80 });
export const BANDWIDTH: Trial = { count: 200, size: 1000, perSecond: 1000, atOnce: 10, rate: 10 };

/** The rule that `PACKETS` meets. */
export const packetRateLimit = (direction: string) => ({ direction, max_kpps: 1, max_burst_kpps: 1 });
export const PACKETS: Trial = { count: 5000, size: 8, perSecond: 25_000, atOnce: 1000, rate: 1000 };

/** What a burst shows. Where too little arrives to tell, or a little too much, it is "unclear". */
export async function verdictOn(path: Path, trial: Trial): Promise<"limited" | "free" | "unclear"> {
  const { received, seconds } = await sendBurst(path, trial);
  const most = trial.atOnce + trial.rate * seconds + 2;
  if (received > 1.5 * most) return "free";
  return received > 0 && received <= most ? "limited" : "unclear";
}

export const expectFree = (path: Path, trial: Trial) =>
  waitFor(async () => (await verdictOn(path, trial)) === "free", `a burst to pass to ${path.to.name}`, 120);

/** Only a burst of which nothing arrives, as on a path that is still coming up, is sent again. */
export async function expectLimited(path: Path, trial: Trial): Promise<void> {
  const arrived = async () => {
    const result = await sendBurst(path, trial);
    return result.received > 0 && result;
  };
  const { received, seconds } = await waitFor(arrived, `some of a burst to reach ${path.to.name}`, 120);
  expect(received, `from ${path.from.name} to ${path.to.name}`).toBeLessThanOrEqual(
    trial.atOnce + trial.rate * seconds + 2,
  );
}

/** The packets that an HTB queue of a NIC has sent. */
export async function sentByQueues(node: Machine, nic: string): Promise<number[]> {
  const classes = await node.run(["tc", "-s", "class", "show", "dev", nic]);
  const guaranteed = classes.split(/^class /m).filter((entry) => /^htb 1:(?!1 |fffe )/.test(entry));
  return guaranteed.map((entry) => Number(/(\d+) pkt/.exec(entry)?.[1]));
}
