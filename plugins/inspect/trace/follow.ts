import { intoGuest } from "./guest.ts";
import { dropped, type Ending, type Hop, isEnding, type Journey } from "./journey.ts";
import { throughNamespace } from "./namespace.ts";
import { throughSwitch } from "./switch.ts";

function advance(journey: Journey, hop: Hop): Promise<Hop | Ending> {
  if (hop.into === "switch") return throughSwitch(journey, hop);
  return hop.into === "namespace" ? throughNamespace(journey, hop) : intoGuest(journey, hop);
}

/** Follows a packet from hop to hop, until it ends or leaves the node. */
export async function follow(journey: Journey, first: Hop | Ending): Promise<Ending> {
  const seen = new Set<string>();
  let at = first;
  while (!isEnding(at)) {
    const { into, device, packet } = at;
    const key = JSON.stringify([into, device, { ...packet, ttl: 0 }]);
    if (seen.has(key)) return dropped(packet, `it goes round in a loop, and comes to ${device} again`);
    seen.add(key);
    at = await advance(journey, at);
  }

  const { answerRefused } = journey;
  if (!answerRefused || !["delivered", "leaves"].includes(at.verdict) || at.next?.expected === "dropped") return at;
  return { verdict: "unanswered", why: answerRefused, packet: at.packet };
}
