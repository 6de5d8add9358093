import { Flags } from "@oclif/core";
import {
  ChangeCommand,
  didYouMean,
  invalidInput,
  Log,
  Loop,
  listOf,
  metricsFlag,
  type Outcome,
  printWarning,
  quote,
  repeatable,
  runAsDaemon,
} from "nucleon/internal";
import { AGENT_NAMES, type AgentName } from "../agents/context.ts";
import { AgentSource, type AgentsSetup, checkFirstPass, createAgentSet } from "../agents/source.ts";
import { messagingOpt } from "../messaging/options.ts";
import { RabbitTransport } from "../messaging/rabbit.ts";
import { brokerSettings } from "../messaging/settings.ts";
import type { MessagingLog } from "../messaging/transport.ts";

/** The names in a flag's values, in the order of `AGENT_NAMES`. */
export function agentNamesOf(flag: string, values: readonly string[] | undefined): AgentName[] {
  const names = listOf(values) ?? [];
  const unknown = names.find((name) => !AGENT_NAMES.some((known) => known === name));
  const choices = `The agents are: ${AGENT_NAMES.join(", ")}.`;
  if (unknown !== undefined)
    throw invalidInput(flag, `there is no agent ${quote(unknown)}`, didYouMean(unknown, AGENT_NAMES) ?? choices);
  if (names.length === 0) throw invalidInput(flag, "names no agent", choices);
  return AGENT_NAMES.filter((name) => names.includes(name));
}

/** Bounds a one-shot run. A pass can plug ports that must then be fetched and applied. */
const MAX_PASSES = 3;

export class Listen extends ChangeCommand {
  static override summary = "Do the work of Neutron's agents on this node, for a Neutron server.";
  static override description =
    "It reads the agents' own ini files, and takes over what they have set up without stopping traffic. Stop them first. With --check it may run beside them: it reads none of their queues and reports nothing, though the server may answer by giving this host work that has none.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> --agents ovs --config-file neutron.conf --config-file openvswitch_agent.ini",
    "<%= config.bin %> <%= command.id %> --agents ovs,dhcp,l3 --config-dir /etc/neutron/agents.d --check --diff",
  ];
  static override flags = {
    yes: Flags.boolean({
      char: "y",
      summary: "Remove what files, commands, or an agent that is now left out have made.",
    }),
    agents: repeatable(
      `The agents to stand in for: any of ${AGENT_NAMES.join(", ")}. By default those of the last run, or ovs.`,
      "LIST",
    ),
    once: Flags.boolean({ summary: "Sync, report, and exit.", exclusive: ["check"] }),
    metrics: { ...metricsFlag.metrics, exclusive: ["check", "once"] } as typeof metricsFlag.metrics,
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Listen);
    if (flags["confirm-timeout"] !== undefined)
      throw invalidInput(
        "--confirm-timeout",
        "a server's changes cannot be taken back here",
        "Use --check --diff to see them first.",
      );
    const isDaemon = !flags.check && !flags.once;
    if (isDaemon && flags.diff)
      throw invalidInput("--diff", "needs --check or --once", "Add --check to change nothing.");
    const { config, model, context } = await this.stored((node) => node);
    const agents = agentNamesOf("--agents", flags.agents ?? model.agents ?? ["ovs"]);
    const log = new Log(flags.json);
    const messages: MessagingLog = isDaemon ? log : { info: () => {}, warn: printWarning };
    const transport = new RabbitTransport(brokerSettings(config), messages);
    const { notificationUrl } = messagingOpt;
    const notifications =
      isDaemon && agents.includes("metering") && config.get(notificationUrl)
        ? new RabbitTransport(brokerSettings(config, notificationUrl), messages)
        : undefined;
    const yes = flags.yes || flags.check;
    const setup = { engine: this.engine, config: this.configInput(), agents, transport, notifications, yes };
    const connect = (): Promise<void> => {
      void notifications?.keepConnecting();
      return transport.keepConnecting();
    };
    try {
      if (isDaemon) {
        const loop = new Loop(this.engine, () => this.configInput(), log);
        await runAsDaemon(loop, new AgentSource(loop, setup, connect), flags.metrics);
      } else await this.once(setup, transport, messages, flags.check);
    } catch (error) {
      // Print the warnings too, since a misspelt option may be the cause.
      if (!isDaemon) for (const warning of context.problems.warnings) printWarning(warning);
      throw error;
    } finally {
      await Promise.all([transport.close(), notifications?.close()]);
    }
  }

  private async once(setup: AgentsSetup, transport: RabbitTransport, log: MessagingLog, check: boolean): Promise<void> {
    const agentSet = await createAgentSet(setup, log, check);
    const release = check ? undefined : this.engine.store.claimDaemon();
    const outcomes: Outcome[] = [];
    try {
      await transport.connect();
      await agentSet.syncOnce();
      await checkFirstPass(agentSet, setup);
      for (let isStale = true; isStale && outcomes.length < MAX_PASSES; ) {
        const snapshot = await this.stored((node) => agentSet.snapshot(node));
        const outcome = await this.converge({
          edit: snapshot.edit,
          tolerant: true,
          starting: outcomes.length === 0,
          scope: { everything: true },
        });
        outcomes.push(outcome);
        if (check) break;
        snapshot.onApplied(outcome);
        await agentSet.drain();
        const next = agentSet.snapshot(outcome.node);
        isStale = !next.equals(snapshot);
        // Some reports wait for others, as a subport's does for its trunk's.
        if (!isStale) next.onApplied(outcome);
        await agentSet.drain();
      }
    } finally {
      agentSet.stop();
      release?.();
    }
    const { warnings, failures } = outcomes.at(-1) as Outcome;
    if (failures[0]) throw failures[0].error;
    this.report({
      changed: outcomes.some(({ changed }) => changed),
      changes: outcomes.flatMap(({ changes }) => changes),
      warnings,
    });
  }
}
