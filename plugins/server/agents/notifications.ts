import { memo, same } from "nucleon/internal";
import type { Address, Arguments } from "../../rpc/sdk.ts";
import type { Rows, Table } from "../storage/tables.ts";
import type { Transaction, Versions } from "../storage/transaction.ts";

/** One cast, as the outbox keeps it. */
export interface Message {
  address: Address;
  method: string;
  args: Arguments;
}

/** Fields that agents report, or that change with every other. No agent is notified of them. */
const BOOKKEEPING = ["status", "wired_on", "awaits_dhcp", "revision_number", "updated_at", "description", "tags"];

/** Whether a row came, went, or changed in one of these fields. */
export const differsIn = <R>({ before, after }: Versions<R>, ...fields: (keyof R)[]): boolean =>
  !before || !after || fields.some((field) => !same(before[field], after[field]));

export const concernsAgents = <R extends object>(change: Versions<R>): boolean =>
  differsIn(
    change,
    ...(Object.keys(change.after ?? {}).filter((field) => !BOOKKEEPING.includes(field)) as (keyof R)[]),
  );

/** The row as it was and as it is, where it existed. */
export const versionsOf = <R>({ before, after }: Versions<R>): R[] =>
  [before, after].filter((row) => row !== undefined);

export const latestOf = <R>({ before, after }: Versions<R>): R => (after ?? before) as R;

/** The messages that one transaction gives rise to, in order, each once. */
export class Notifications {
  private readonly byText = new Map<string, Message>();
  private readonly fetched = new Map<string, Promise<unknown>>();

  constructor(
    private readonly db: Transaction,
    readonly agents: readonly Rows["agents"][],
  ) {}

  get messages(): Message[] {
    return [...this.byText.values()];
  }

  changes<T extends Table>(table: T): Versions<Rows[T]>[] {
    return this.db.changes(table) as Versions<Rows[T]>[];
  }

  /** Caches a query, since a bulk request asks the same for each of its rows. */
  once<T>(key: string, fetch: () => Promise<T>): Promise<T> {
    return memo(this.fetched, key, fetch) as Promise<T>;
  }

  toAll(topic: string, version: string, method: string, args: Arguments): void {
    this.add({ address: { topic, version, fanout: true }, method, args });
  }

  toHost(host: string | undefined, topic: string, version: string, method: string, args: Arguments): void {
    if (host) this.add({ address: { topic, version, host }, method, args });
  }

  toSwitches(subject: string, version: string, method: string, args: Arguments): void {
    this.toAll(`q-agent-notifier-${subject}`, version, method, args);
  }

  /** Pushes versioned objects of one type, such as `QosPolicy-1.10`, to the agents that subscribe to it. */
  push(type: string, event_type: "created" | "updated" | "deleted", resource_list: object[]): void {
    if (resource_list.length > 0) this.toAll(`neutron-vo-${type}`, "1.1", "push", { resource_list, event_type });
  }

  /** An agent's host. Also of an agent that this transaction has deleted. */
  hostOf(agentId: string | null | undefined): string | undefined {
    return [...this.agents, ...this.changes("agents").map(latestOf)].find(({ id }) => id === agentId)?.host;
  }

  private add(message: Message): void {
    this.byText.set(JSON.stringify(message), message);
  }
}
