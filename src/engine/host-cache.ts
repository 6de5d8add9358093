import { ProcessTable } from "../daemons/process-table.ts";
import { LinkCache } from "../ip-lib/link-cache.ts";
import { NamespaceCache } from "../ip-lib/namespace-cache.ts";
import { retainedNet } from "../ip-lib/state.ts";
import { SwitchCache } from "../ovs-lib/switch-cache.ts";
import { retained, retainedMap, unlessChanged } from "../util/collections.ts";
import { type Facts, noFacts } from "./facts.ts";

/**
 * What a daemon keeps of the host between passes. The host tells it of each change, and what has not changed is the same
 * object from one reading of the facts to the next.
 */
export class HostCache {
  readonly switch = new SwitchCache();
  readonly links = new LinkCache();
  readonly namespaces = new NamespaceCache();
  private processTable: ProcessTable | undefined;
  private facts = noFacts();
  private isDistrusted = false;

  processes(): ProcessTable {
    this.processTable?.refresh();
    this.processTable ??= new ProcessTable();
    return this.processTable;
  }

  /** The facts, with the last ones' objects in place of those that equal them. */
  retain(fresh: Facts): Facts {
    const last = this.facts;
    const shared = new Map(
      fresh.shared.entries().map(([netns, state]) => [netns, retainedNet(last.shared.get(netns), state)]),
    );
    this.facts = unlessChanged(last, {
      ...fresh,
      switchCommands: retained(last.switchCommands, fresh.switchCommands),
      host: retainedNet(last.host, fresh.host),
      namespaces: retained(last.namespaces, fresh.namespaces),
      shared: retainedMap(last.shared, shared),
    });
    return this.facts;
  }

  /** Has the next facts read anew from the host, as after an error. */
  distrust(): void {
    this.isDistrusted = true;
  }

  closeIfDistrusted(): void {
    if (this.isDistrusted) this.close();
  }

  /** Ends the subscriptions. The next reader starts them again, and reads everything. */
  close(): void {
    this.isDistrusted = false;
    this.processTable = undefined;
    for (const part of [this.switch, this.links, this.namespaces]) part.close();
  }
}
