// What each kind of change costs until packets pass. With --ovn, nucleon and OVN each get a new node of Debian 13 in turn.
import { join } from "node:path";
import { execa } from "execa";
import type { Machine } from "../e2e/support/lab.ts";
import type { Contender } from "./changes/contender.ts";
import { Nucleon } from "./changes/nucleon.ts";
import { Ovn } from "./changes/ovn.ts";
import { type Benchmark, counted, type Row, sizeOf, upTo, withLab } from "./measure.ts";
import { DummySwitch } from "./packets/dummy-switch.ts";
import { CLOSED_PORT, guestsOf, newTenants, type Port, portOf, ruleFor } from "./packets/tenants.ts";
import { bothWays, type Path, requireShut } from "./packets/traffic.ts";
import { type Change, Trial } from "./packets/trial.ts";
import { memoryOf } from "./usage.ts";

const ROUTERS = sizeOf("ROUTERS", 200);
/** Of each change; at most 100. */
const RUNS = sizeOf("RUNS", 7);
/** Both nucleon and ovn-controller give memory back after 30 s. */
const REST_SECONDS = sizeOf("REST_SECONDS", 32);
const ENTER = join(import.meta.dir, "changes/enter-ovn");

/** Each row's name, and its targets as ratios to OVN: of time, and of CPU time. */
const EVENTS = {
  cold: [`Cold start: ${counted(ROUTERS)} \`vpc\` routers`, 0.12, 0.15],
  restart: ["Restart of the agent", 0.13, 0.25],
  refill: ["A switch refilled", 0.1, 0.25],
  plug: ["A guest plugged", 0.8, 1],
  port: ["A port added", 0.8, 1],
  rule: ["A rule added", 0.5, 0.5],
  router: ["A router added", 0.15, 0.15],
} as const;

const toOtherSide = (guest: Port): Path[] => bothWays([guest, guestsOf(guest.tenant)[1]]);

const tenants = upTo(ROUTERS);
const allPaths = (port?: number): Path[] => tenants.flatMap((tenant) => bothWays(guestsOf(tenant), port));
/** Guests that are in the cloud before they are plugged, and the reverse. */
const [declaredFirst, pluggedFirst] = [20, 130].map((host) =>
  upTo(RUNS).map((run) => portOf(run % ROUTERS, 1, host + run)),
);
/** It is plugged while the agent is away, and so shows when that is back. */
const witness = portOf(0, 1, 250);

async function measure(node: Machine, start: (node: Machine) => Promise<Contender>) {
  const dummy = await DummySwitch.on(node);
  await dummy.plugAndWait([...upTo(ROUTERS + RUNS + 1).flatMap(guestsOf), ...pluggedFirst]);
  const system = await start(node);
  const trial = new Trial(dummy, system, RUNS);
  const addTenant = (tenant: number): Change => [bothWays(guestsOf(tenant)), system.prepare(newTenants([tenant]))];

  // One tenant first, so that the cold start includes no program's own start.
  await trial.cost(...addTenant(ROUTERS + RUNS));
  const cold = await trial.cost(allPaths(), system.prepare(newTenants(tenants, [...declaredFirst, witness])));
  const flows = await dummy.flowCount();
  await requireShut(dummy, allPaths(CLOSED_PORT));

  const plug = await trial.repeated((run) => [toOtherSide(declaredFirst[run]), () => dummy.plug([declaredFirst[run]])]);
  const port = await trial.repeated((run) => [
    toOtherSide(pluggedFirst[run]),
    system.prepare({ guests: [pluggedFirst[run]] }),
  ]);
  const router = await trial.repeated((run) => addTenant(ROUTERS + run));
  const rule = await trial.repeated((run) => {
    const [tenant, port] = [run % ROUTERS, 8000 + run];
    return [bothWays(guestsOf(tenant), port), system.prepare({ rules: [ruleFor(tenant, port)] })];
  });

  const [busyMemory, beforeRest] = [memoryOf("Pss", ...system.programs), trial.cpu];
  await Bun.sleep(REST_SECONDS * 1000);
  const [restMemory, restCpu] = [memoryOf("Pss", ...system.programs), trial.cpu - beforeRest];
  await Bun.sleep(REST_SECONDS * 1000);
  const laterRestCpu = trial.cpu - beforeRest - restCpu;

  await system.stopAgent();
  await dummy.plugAndWait([witness]);
  await requireShut(dummy, toOtherSide(witness));
  // The agent that has ended counts for nothing, so this is the new one's CPU time and the others' meanwhile.
  const restart = await trial.cost(toOtherSide(witness), () => system.startAgent());

  const beforeRefill = trial.cpu;
  await dummy.stop();
  await dummy.start();
  const refill = await trial.cost(allPaths(), () => {}, beforeRefill);
  await requireShut(dummy, allPaths(CLOSED_PORT));
  await system.stopAgent();
  return { cold, restart, refill, plug, port, rule, router, restCpu, laterRestCpu, busyMemory, restMemory, flows };
}

type Figures = Awaited<ReturnType<typeof measure>>;

async function versionOf(program: string): Promise<string> {
  const { stdout } = await execa(ENTER, [program, "--version"], { stdin: "ignore", stderr: "inherit" });
  return /\d[\d.]+/.exec(stdout)?.[0] as string;
}

export default (async ({ ovn }) => {
  const [version, switchVersion] = ovn ? [await versionOf("ovn-northd"), await versionOf("ovs-vswitchd")] : [];
  const onNewNode = (start: (node: Machine) => Promise<Contender>): Promise<Figures> =>
    withLab(undefined, { datapath: "netdev", enter: ovn ? ENTER : undefined }, (lab) => measure(lab.on("n1"), start));
  const ours = await onNewNode(Nucleon.start);
  const theirs = ovn ? await onNewNode(Ovn.start) : undefined;

  const row = (work: string, figure: (of: Figures) => number, ratio?: number, unit?: string): Row => ({
    work,
    ours: figure(ours),
    unit,
    baseline: theirs && { name: `OVN ${version}`, value: figure(theirs) },
    target: theirs && { ratio },
  });
  return [
    ...Object.entries(EVENTS).flatMap(([event, [work, time, cpu]]) => [
      row(work, (of) => of[event as keyof typeof EVENTS].time, time),
      row("Its CPU time", (of) => of[event as keyof typeof EVENTS].cpu, cpu),
    ]),
    row(`CPU time in ${REST_SECONDS} s at rest`, (of) => of.restCpu, 2),
    row(`The same in the next ${REST_SECONDS} s`, (of) => of.laterRestCpu, 2),
    row("Memory after the changes", (of) => of.busyMemory, undefined, "MiB"),
    row("Memory after the rest", (of) => of.restMemory, undefined, "MiB"),
    row(`The cloud in the switch${ovn ? `, Open vSwitch ${switchVersion}` : ""}`, (of) => of.flows, undefined, "flows"),
  ];
}) satisfies Benchmark;
