// What each kind of change costs until packets pass. With --ovn, nucleon and OVN each get a new node of Debian 13 in turn.
import { join } from "node:path";
import { execa } from "execa";
import type { Machine } from "../e2e/support/lab.ts";
import { Nucleon } from "./changes/nucleon.ts";
import { Ovn } from "./changes/ovn.ts";
import { CLOSED_PORT, type Contender, guestsOf, newTenants, type Port, portOf } from "./changes/tenants.ts";
import { bothWays, type Path, requireShut, untilPassing } from "./changes/traffic.ts";
import { DummySwitch } from "./dummy-switch.ts";
import { type Benchmark, counted, middle, type Row, sizeOf, upTo, withLab } from "./measure.ts";
import { cpuOf, memoryOf, untilAtRest } from "./usage.ts";

const ROUTERS = sizeOf("ROUTERS", 200);
/** Of each change; at most 100. */
const RUNS = sizeOf("RUNS", 9);
/** nucleon gives memory back after 15 s, and ovn-controller after 30. */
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

interface Cost {
  time: number;
  cpu: number;
}

const namesOf = (ports: readonly Port[]): string[] => ports.map(({ name }) => name);
const toOtherSide = (guest: Port): Path[] => bothWays([guest, guestsOf(guest.tenant)[1]]);

const tenants = upTo(ROUTERS);
const allPaths = (port?: number): Path[] => tenants.flatMap((tenant) => bothWays(guestsOf(tenant), port));
/** Guests that are in the cloud before they are plugged, and the reverse. */
const [declaredFirst, pluggedFirst] = [20, 130].map((host) =>
  upTo(RUNS).map((run) => portOf(run % ROUTERS, 1, host + run)),
);
/** It is plugged while the agent is away, and so shows when that is back. */
const witness = portOf(0, 1, 250);

/** One system on its node. */
class Trial {
  constructor(
    private readonly dummy: DummySwitch,
    private readonly system: Contender,
  ) {}

  get cpu(): number {
    return cpuOf(...this.system.programs);
  }

  /** CPU time runs on until the system is at rest. */
  async cost(paths: readonly Path[], act: () => unknown, cpuBefore = this.cpu): Promise<Cost> {
    const time = await untilPassing(this.dummy, paths, act);
    await untilAtRest(this.system.programs);
    return { time, cpu: this.cpu - cpuBefore };
  }

  /** The median time and the mean CPU time of a change that opens paths. Work that is put off until the next counts too. */
  async repeated(changeOf: (run: number) => [Path[], () => unknown]): Promise<Cost> {
    const [times, before]: [number[], number] = [[], this.cpu];
    for (const run of upTo(RUNS)) {
      const [paths, act] = changeOf(run);
      await requireShut(this.dummy, paths);
      times.push((await this.cost(paths, act)).time);
    }
    return { time: middle(times), cpu: (this.cpu - before) / RUNS };
  }

  async restart(): Promise<Cost> {
    await this.system.stopAgent();
    await this.dummy.plugAndWait([witness.name]);
    await requireShut(this.dummy, toOtherSide(witness));
    return this.cost(toOtherSide(witness), () => this.system.startAgent());
  }

  async refill(): Promise<Cost> {
    const before = this.cpu;
    await this.dummy.stop();
    await this.dummy.start();
    return this.cost(allPaths(), () => {}, before);
  }
}

async function measure(node: Machine, start: (node: Machine) => Promise<Contender>) {
  const dummy = await DummySwitch.on(node);
  await dummy.plugAndWait(namesOf([...upTo(ROUTERS + RUNS + 1).flatMap(guestsOf), ...pluggedFirst]));
  const system = await start(node);
  const trial = new Trial(dummy, system);
  const addTenant = (tenant: number): [Path[], () => unknown] => [
    bothWays(guestsOf(tenant)),
    system.prepare(newTenants([tenant])),
  ];

  // One tenant first, so that the cold start includes no program's own start.
  await trial.cost(...addTenant(ROUTERS + RUNS));
  const cold = await trial.cost(allPaths(), system.prepare(newTenants(tenants, [...declaredFirst, witness])));
  const flows = await dummy.flowCount();
  await requireShut(dummy, allPaths(CLOSED_PORT));

  const plug = await trial.repeated((run) => [
    toOtherSide(declaredFirst[run]),
    () => dummy.plug([declaredFirst[run].name]),
  ]);
  const port = await trial.repeated((run) => [
    toOtherSide(pluggedFirst[run]),
    system.prepare({ guests: [pluggedFirst[run]] }),
  ]);
  const router = await trial.repeated((run) => addTenant(ROUTERS + run));
  const rule = await trial.repeated((run) => {
    const [tenant, port] = [run % ROUTERS, 8000 + run];
    const rules = [{ tenant, direction: "ingress", protocol: "udp", port, prefix: "10.0.0.0/16" } as const];
    return [bothWays(guestsOf(tenant), port), system.prepare({ rules })];
  });

  const [busyMemory, beforeRest] = [memoryOf("Pss", ...system.programs), trial.cpu];
  await Bun.sleep(REST_SECONDS * 1000);
  const [restMemory, restCpu] = [memoryOf("Pss", ...system.programs), trial.cpu - beforeRest];

  const [restart, refill] = [await trial.restart(), await trial.refill()];
  await requireShut(dummy, allPaths(CLOSED_PORT));
  await system.stopAgent();
  return { cold, restart, refill, plug, port, rule, router, restCpu, busyMemory, restMemory, flows };
}

type Figures = Awaited<ReturnType<typeof measure>>;

async function versionOf(program: string): Promise<string> {
  const { stdout } = await execa(ENTER, [program, "--version"], { stderr: "inherit" });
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
    row("Memory after the changes", (of) => of.busyMemory, undefined, "MiB"),
    row("Memory after the rest", (of) => of.restMemory, undefined, "MiB"),
    row(`The cloud in the switch${ovn ? `, Open vSwitch ${switchVersion}` : ""}`, (of) => of.flows, undefined, "flows"),
  ];
}) satisfies Benchmark;
