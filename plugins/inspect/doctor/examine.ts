import {
  activeFeatures,
  describeProblem,
  type Engine,
  type Facts,
  type HostView,
  NucleonError,
  noFacts,
  Problems,
  type Proposal,
  render,
} from "nucleon/internal";
import { ailing, type Finding, healthy } from "./finding.ts";
import { checkKernel } from "./kernel.ts";
import { checkPrograms, versionIn } from "./programs.ts";
import { checkSysctls, floorsOf, TRACKED } from "./sysctls.ts";
import { checkWires } from "./wires.ts";

/** What would end another command is one finding among the rest here. */
export function findingOf(error: unknown): Finding {
  if (!(error instanceof NucleonError)) throw error;
  const topic: Pick<Finding, "check" | "subject"> =
    error.code === "no-privilege" || error.code === "state-unusable"
      ? { check: "access", subject: error.code === "no-privilege" ? "root" : "state folder" }
      : { check: "switch", subject: "Open vSwitch" };
  return ailing(topic, true, error.message, error.hint ?? "See the log of ovs-vswitchd.");
}

async function lookAt(host: HostView, findings: Finding[]): Promise<Facts> {
  let facts = noFacts();
  try {
    facts = await host.facts(false);
    facts = await host.facts(true);
    await host.ovs.requireRunning();
    const version = versionIn(await host.ovs.appctl("version"));
    findings.push(healthy({ check: "switch", subject: "Open vSwitch" }, `answers, version ${version}`));
  } catch (error) {
    findings.push(findingOf(error));
  }
  for (const { name, bridge, error } of facts.switch.ports.values()) {
    const cure = `Make the device and run \`nucleon apply\`, or remove the port: ovs-vsctl del-port ${bridge} ${name}`;
    if (error) findings.push(ailing({ check: "switch", subject: name }, false, error, cure));
  }
  return facts;
}

function configurationFindings({ errors, warnings }: Problems): Finding[] {
  const topic = { check: "configuration", subject: "stored state" } as const;
  const cure = "Correct the option or the cloud file, and apply again.";
  if (errors.length + warnings.length === 0) return [healthy(topic, "is consistent")];
  return [
    ...errors.map((problem) => ailing(topic, true, describeProblem(problem), problem.hint ?? cure)),
    ...warnings.map((warning) => ailing(topic, false, warning, cure)),
  ];
}

/** Checks all that it can reach, and changes nothing. */
export async function examine(engine: Engine, proposal: Proposal): Promise<Finding[]> {
  using host = engine.viewHost(proposal.config);
  const ofSwitch: Finding[] = [];
  const problems = new Problems();
  const node = engine.nodeOf(proposal, await lookAt(host, ofSwitch), problems);
  for (const feature of activeFeatures(engine.features, node)) feature.check?.(node);
  const patient = { node, desired: render(engine.features, node) };

  const tracked = Number((await host.ip.readSysctls(undefined, [TRACKED])).get(TRACKED) ?? 0);
  const floors = floorsOf(patient, tracked);
  const values = await host.ip.readSysctls(
    undefined,
    floors.map(({ key }) => key),
  );
  return [
    ...(await checkPrograms(patient, host.exec)),
    ...ofSwitch,
    ...checkKernel(patient),
    ...checkSysctls(floors, values),
    ...configurationFindings(problems),
    ...(node.facts.switch.bridges.size > 0 ? checkWires(node) : []),
  ];
}
