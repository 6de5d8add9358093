import { type Change, ChangeCommand, emptyModel, invalidInput, type Model, NucleonError, opt } from "nucleon/internal";
import { RULE_SETS } from "../../iptables/index.ts";
import { MARKS_FILE } from "../agents/meter-reports.ts";

/** Rule sets come from commands and not from the server, so they stay. */
function withoutServer({ settings, slots }: Model): Model {
  const ruleSets = slots[RULE_SETS.name];
  return ruleSets ? { ...emptyModel(), settings, slots: { [RULE_SETS.name]: ruleSets } } : emptyModel();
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
    const bridge = await this.stored((node) => node.model.serverDriven && node.option(opt.policyBridge));
    if (bridge)
      throw new NucleonError(
        "in-use",
        `Neutron's agent cannot run the policy bridge ${bridge}`,
        `Move its guests to br-int, and run \`rpc listen\` once without ${opt.policyBridge.key}.`,
      );
    const changes = await this.engine.store.locked(flags.check ? "read" : "write", () => this.release(flags.check));
    this.report({ changed: changes.length > 0, changes, warnings: [] });
  }

  private async release(check: boolean): Promise<Change[]> {
    const { engine } = this;
    const { store } = engine;
    if (!store.model().serverDriven) return [];
    const unclaim = check ? undefined : store.claimDaemon();
    try {
      const { changes } = await engine.changeLocked({ config: this.configInput(), check, disown: withoutServer });
      if (!check) store.write(MARKS_FILE, undefined);
      return changes;
    } finally {
      unclaim?.();
    }
  }
}
