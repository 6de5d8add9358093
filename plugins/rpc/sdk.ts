// What a plugin needs to bring its resource kind over Neutron's RPC. It loads nothing of the agents or of messaging.
import type { WireAdapter } from "./wire/adapter.ts";

export { Topic } from "./messaging/topics.ts";
export type { Address, Arguments } from "./messaging/transport.ts";
export type { Pulled, RouterWire, SwitchWire, WireAdapter } from "./wire/adapter.ts";
export { identity, label, listOf, or, readable } from "./wire/fields.ts";

declare module "nucleon/internal" {
  interface KindAdapters {
    /** How an agent gets the kind's resources from a server. Only a process that runs agents loads it. */
    wire?: () => Promise<WireAdapter>;
  }
}
