import { setTimeout as sleep } from "node:timers/promises";
import { type Machine, waitFor } from "../e2e/support/lab.ts";

/** Pings from each guest while `fault` happens, and returns the longest time in ms that any went without an answer. */
export async function longestSilence(
  guests: readonly Machine[],
  ip: string,
  intervalSeconds: number,
  fault: () => Promise<unknown>,
): Promise<number> {
  const pings = guests.map((guest) => guest.spawn(["ping", "-nD", `-i${intervalSeconds}`, ip]));
  const answersOf = ({ stdout }: { stdout: string }) =>
    [...stdout.matchAll(/^\[([\d.]+)\] \d+ bytes from/gm)].map(([, time]) => Number(time) * 1000);
  const allAnswerAfter = (time: number) =>
    waitFor(() => pings.every((ping) => (answersOf(ping).at(-1) ?? 0) > time), "every guest to get answers", 120);
  try {
    await allAnswerAfter(Date.now());
    await sleep(1000);
    const began = Date.now();
    await fault();
    await sleep(4000);
    await allAnswerAfter(Date.now());
    const gaps = pings
      .map(answersOf)
      .flatMap((times) => times.map((time, at) => (time > began ? time - times[at - 1] : 0)));
    return gaps.reduce((a, b) => Math.max(a, b));
  } finally {
    await Promise.all(pings.map((ping) => ping.stop("SIGKILL")));
  }
}
