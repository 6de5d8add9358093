import { familyOf, type Node, type Port } from "nucleon/internal";
import { describeScope, scopeOfPort } from "../../address-scopes/index.ts";
import type { Packet } from "./packet.ts";

/** Why a router drops a packet between two of its ports. */
export function crossesScopes(node: Node, router: string, { dst }: Packet, from?: Port, to?: Port): string {
  const scopeAt = (port?: Port): string => describeScope(node, port && scopeOfPort(node, port, familyOf(dst)));
  return `it comes from ${scopeAt(from)} and goes to ${scopeAt(to)}, and ${router} joins those only by NAT`;
}
