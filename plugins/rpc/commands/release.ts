import {
  type Change,
  ChangeCommand,
  changesOf,
  emptyModel,
  HostAccess,
  invalidInput,
  ledgerAfterDisowning,
  type Model,
  modelChanges,
  Problems,
  planDisowning,
  render,
} from "nucleon/internal";
import { RULE_SETS } from "../../iptables/index.ts";
import { MARKS_FILE } from "../agents/meter-reports.ts";

/** Rule sets come from commands and not from the server, so they stay. */
function withoutServer({ settings, slots }: Model): Model | undefined {
  const ruleSets = slots[RULE_SETS.name];
  return ruleSets && { ...emptyModel(), settings, slots: { [RULE_SETS.name]: ruleSets } };
}

export class Release extends ChangeCommand {
  static override summary = "Leave this node to Neutron's own agents, once they run again.";
  static override description =
    "It removes what they would not clear, and forgets the server's resources. Namespaces, ports, chains and DHCP servers stay, so no guest notices.";
  static override examples = ["<%= config.bin %> <%= command.id %> --check", "<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    const { flags } = await this.input(Release);
    if (flags["confirm-timeout"] !== undefined)
      throw invalidInput(
        "--confirm-timeout",
        "a release cannot be taken back",
        "`rpc listen` takes the node over again.",
      );
    const changes = await this.engine.store.locked(flags.check ? "read" : "write", () => this.release(flags.check));
    this.report({ changed: changes.length > 0, changes, warnings: [] });
  }

  private async release(check: boolean): Promise<Change[]> {
    const { engine } = this;
    const { store } = engine;
    const stored = store.model();
    if (!stored.serverDriven) return [];
    const problems = new Problems();
    const proposal = engine.propose(stored, { config: this.configInput() }, problems);
    problems.throwIfAny();
    const unclaim = check ? undefined : store.claimDaemon();
    const host = new HostAccess(proposal.config);
    try {
      const node = engine.nodeOf(proposal, await host.facts(true));
      const [ledger, model] = [store.ledger(), withoutServer(stored)];
      const steps = await planDisowning(node, render(engine.features, node), host, ledger);
      if (!check) {
        for (const step of steps) await step.run();
        for (const name of [MARKS_FILE, "previous"]) store.write(name, undefined);
        store.writeLedger(ledgerAfterDisowning(ledger));
        store.write("model", model);
      }
      return [...modelChanges(stored, model ?? emptyModel(), engine.options), ...changesOf(steps)];
    } finally {
      host.close();
      unclaim?.();
    }
  }
}
