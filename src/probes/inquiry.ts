// Asks until the answer stands. Nodes often take one change at the same time, so a peer gets a moment to catch up
// before it is held against the run.
import type { HostAccess } from "../engine/host.ts";
import { unique } from "../util/collections.ts";
import { type Answer, exchange } from "./exchange.ts";
import { Knocker } from "./knock.ts";
import type { Claim, Clouds, ProbeObject, Tunnel } from "./objects.ts";
import { mayLetGo } from "./refusal.ts";
import { sharersOf } from "./sharers.ts";

/** How long another node may take to give an address up, and to install the flows of the tunnels that it has just made. */
const PATIENCE_MS = { holder: 3000, stranger: 8000 };

export interface Question {
  claims: readonly Claim[];
  /** The tunnels to the peers that have never returned a hello. */
  unmet: readonly Tunnel[];
  /** The hosts whose silence is no proof that an address is free. */
  mustAnswer: readonly string[];
}

export interface Findings {
  clashes: Answer[];
  /** Those of `mustAnswer` that run tunnels, and drop this node's probes. */
  strangers: string[];
  greeted: string[];
}

export async function inquire(
  host: HostAccess,
  probe: ProbeObject,
  clouds: Clouds,
  { claims, unmet, mustAnswer }: Question,
): Promise<Findings> {
  const hellos = claims.some(({ outlet }) => outlet.type !== "physical") ? unmet : [];
  // A root helper may lead to another machine, where this process has no socket.
  const doubted = host.exec.remote ? [] : hellos.filter((tunnel) => mustAnswer.includes(tunnel.host));
  const knockers = doubted.map((tunnel) => new Knocker(tunnel));
  const greeted = new Set<string>();
  const unheard = (): Knocker[] => knockers.filter(({ tunnel }) => !greeted.has(tunnel.host));
  const strangers = (): string[] => unique(unheard().flatMap((one) => (one.runsTunnels ? one.tunnel.host : [])));

  async function ask(asked: readonly Claim[]): Promise<Answer[]> {
    const toGreet = hellos.filter((tunnel) => !greeted.has(tunnel.host));
    const heard = await exchange(host, probe, asked, toGreet, () => {
      for (const knocker of unheard()) knocker.knock();
    });
    for (const name of heard.greeted) greeted.add(name);
    return heard.answers.filter(({ claim, mac }) => !sharersOf(clouds, claim).includes(mac));
  }

  // A retry brings no news to the other nodes, so it waits for none.
  const deadlineOf = (ms: number): number => Date.now() + (clouds.isEdit ? ms : 0);
  try {
    let clashes = await ask(claims);
    if (clashes.length === 0 && strangers().length > 0) {
      for (const end = deadlineOf(PATIENCE_MS.stranger); strangers().length > 0 && Date.now() < end; ) await ask([]);
      if (strangers().length === 0) clashes = await ask(claims);
    }
    const end = deadlineOf(PATIENCE_MS.holder);
    while (clashes.length > 0 && clashes.every((one) => mayLetGo(clouds, one)) && Date.now() < end)
      clashes = await ask(unique(clashes.map(({ claim }) => claim)));
    return { clashes, strangers: strangers(), greeted: [...greeted] };
  } finally {
    for (const knocker of knockers) knocker.close();
  }
}
