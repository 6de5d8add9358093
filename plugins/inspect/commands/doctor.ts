import { emptyModel, NodeCommand, Problems, paint, plural } from "nucleon/internal";
import { examine, findingOf } from "../doctor/examine.ts";
import type { Finding } from "../doctor/finding.ts";

const COLOURS = { ok: "green", warning: "yellow", failed: "red" } as const;

function describe(findings: readonly Finding[]): string {
  const count = (wanted: Finding["status"]): number => findings.filter(({ status }) => status === wanted).length;
  const rows = findings.flatMap(({ status, check, subject, message, cure }) => [
    `${paint(COLOURS[status], status.padEnd(7))}  ${check} ${subject}: ${message}`,
    ...(cure ? [`         ${paint("cyan", "cure:")} ${cure}`] : []),
  ]);
  const isClean = count("ok") === findings.length;
  const summary = `${plural(count("failed"), "failure")} and ${plural(count("warning"), "warning")}.`;
  return [...rows, "", isClean ? "All is well." : summary].join("\n");
}

export class Doctor extends NodeCommand {
  static override summary =
    "Check programs, versions, kernel features, sysctls, MTUs and peers, and give the cure for each fault.";
  static override description =
    "What this node's stored state needs and lacks is a failure, and the exit status is 1. What only other features would need is a warning.";
  static override examples = [
    "<%= config.bin %> <%= command.id %>",
    "<%= config.bin %> <%= command.id %> --config-file openvswitch_agent.ini",
  ];

  async run(): Promise<void> {
    await this.input(Doctor);
    const { engine } = this;
    const findings: Finding[] = [];
    let model = emptyModel();
    try {
      model = engine.store.model();
    } catch (error) {
      findings.push(findingOf(error));
    }
    const problems = new Problems();
    const proposal = engine.propose(model, { config: this.configInput() }, problems);
    problems.throwIfAny();

    findings.push(...(await examine(engine, proposal)));
    const healthy = findings.every(({ status }) => status !== "failed");
    this.show({ healthy, findings }, () => describe(findings));
    if (!healthy) process.exitCode = 1;
  }
}
