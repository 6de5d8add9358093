// The test cloud together with whichever agents run its nodes just now.
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { type Background, type Machine, waitFor } from "../support/lab.ts";
import type { PythonAgent } from "../support/neutron.ts";
import { FLOATING, GUESTS, OUTSIDE, TestCloud } from "./cloud.ts";

export const ALL_AGENTS = "ovs,dhcp,l3,metering,metadata";

const PATHS = {
  vxlan: ["a", GUESTS.b.ip],
  vlan: ["e", GUESTS.f.ip],
  routed: ["a", GUESTS.c.ip],
  snat: ["c", OUTSIDE],
  floating: ["outside", FLOATING],
};
export type Path = keyof typeof PATHS;

/** A silent broker is given up within seconds. */
const TUNING = [
  "oslo_messaging_rabbit.heartbeat_timeout_threshold=6",
  "oslo_messaging_rabbit.rabbit_interval_max=1",
  "agent.report_interval=5",
];

/** What Neutron's agents log once they have gone over the whole node. */
const SYNCED = {
  openvswitch: "Cleaning stale br-tun flows",
  dhcp: "Synchronizing state complete",
  l3: "Finished a router update",
  metering: "Loading Metering driver",
  metadata: "Logging enabled",
};

const NOVA = `Bun.serve({ port: 8775, fetch: ({ url, headers }) => Response.json({ url, ...headers.toJSON() }) });
console.log("ready");`;

export async function startPeer(host: Machine, config: string, mode: "serve" | "collect", topic: string) {
  const script = fileURLToPath(new URL("peer.py", import.meta.url));
  const peer = host.spawn(["/usr/bin/python3", "-B", script, config, mode, topic]);
  await peer.waitForOutput('"ready"', 120);
  return peer;
}

export class Site extends TestCloud {
  /** `rpc listen`, by node. */
  readonly daemon: Record<string, Background> = {};
  private readonly agents: Record<string, string> = {};
  private readonly python = new Map<string, Background>();

  on(name: string): Machine {
    return this.lab.on(name);
  }

  /** Starts `rpc listen`, by default with the agents that it last had there. */
  spawn(node: string, agents = this.agents[node], settings: string[] = []): Background {
    this.agents[node] = agents;
    const flags = [...TUNING, ...settings].flatMap((setting) => ["--set", setting]);
    const command = this.listenCommand(this.on(node), agents);
    this.daemon[node] = this.on(node).spawn(["nucleon", ...command, ...flags, "--metrics", "9180", "--json"]);
    return this.daemon[node];
  }

  async start(node: string, agents?: string, settings?: string[]): Promise<Background> {
    await this.spawn(node, agents, settings).waitForOutput('"event":"ready"', 180);
    return this.daemon[node];
  }

  startPythonOn(node: string, ...agents: PythonAgent[]): void {
    for (const agent of agents)
      this.python.set(`${node} ${agent}`, this.neutron.startPythonAgents(this.on(node), [agent])[0]);
  }

  /** With their helpers; the daemons that they started are no longer their children. */
  async stopPythonOn(node: string, ...agents: PythonAgent[]): Promise<void> {
    await Promise.all(agents.map((agent) => this.python.get(`${node} ${agent}`)?.crash()));
  }

  /** Neutron's own agents mostly run on n1. */
  startPython(...agents: PythonAgent[]): void {
    this.startPythonOn("n1", ...agents);
  }

  stopPython(...agents: PythonAgent[]): Promise<void> {
    return this.stopPythonOn("n1", ...agents);
  }

  async pythonSyncedOn(node: string, ...agents: PythonAgent[]): Promise<void> {
    for (const agent of agents) await this.python.get(`${node} ${agent}`)?.waitForOutput(SYNCED[agent], 240);
  }

  pythonSynced(...agents: PythonAgent[]): Promise<void> {
    return this.pythonSyncedOn("n1", ...agents);
  }

  /** The end of each daemon's log, for a test that failed. */
  printLogs(): void {
    for (const [node, { stdout, stderr }] of Object.entries(this.daemon))
      console.error(`${node}:\n${stdout.replace(/,"changes".*/g, "").slice(-3000)}${stderr}`);
    for (const [name, { stdout, stderr }] of [...this.python, ["neutron-server", this.neutron.server] as const]) {
      const errors = (stdout + stderr).match(/^.* ERROR .*$/gm) ?? [];
      if (errors.length > 0) console.error(`${name}:\n${errors.join("\n").slice(-2000)}`);
    }
  }

  async removeGuest(name: string): Promise<void> {
    await this.lab.unplug(name);
    await this.neutron.api("DELETE", `ports/${this.id[name]}`);
  }

  /** What a stand-in for Nova sees of a guest's request, in which it claims to be another. */
  async askNova(guest: string) {
    const nova = this.neutron.host.spawn([process.execPath, "--eval", NOVA]);
    await nova.waitForOutput("ready");
    const curl = ["curl", "-sSfm20", "--noproxy", "*", "-H", `X-Forwarded-For: ${GUESTS.a.ip}`];
    const ask = () => this.on(guest).run([...curl, "http://169.254.169.254/latest/meta-data"]);
    return JSON.parse(await waitFor(ask).finally(() => nova.stop()));
  }

  async agent(host: string, kind: string) {
    return (await this.neutron.list(`agents?host=${host}&binary=neutron-${kind}-agent`))[0];
  }

  async portsAreUp(): Promise<void> {
    const waiting = () => this.neutron.list("ports?status=DOWN&status=BUILD&fields=device_owner");
    await expect.poll(waiting, { timeout: 120_000, interval: 500 }).toEqual([]);
  }

  async health(node: string): Promise<string> {
    return this.on(node).run("curl -s --noproxy * http://127.0.0.1:9180/healthz");
  }

  async settled(node: string): Promise<void> {
    await waitFor(async () => /^ok$/m.test(await this.health(node)), `${node} to be healthy`, 120);
    await waitFor(() => this.on(node).run("nucleon status"), `${node} to have no drift`);
  }

  /** Pings every 10 ms on each of the paths, and holds TCP streams through the security group, a floating IP and SNAT. */
  async startTraffic(paths: readonly Path[]) {
    const pings = await Promise.all(paths.map((path) => PATHS[path]).map(([from, to]) => this.on(from).startPing(to)));
    const streams = await Promise.all([
      this.on("outside").stream(FLOATING, 80),
      this.on("d").stream(GUESTS.b.ip, 81),
      this.on("a").stream(OUTSIDE, 80),
    ]);
    return async () => {
      const results = await Promise.all(pings.map((ping) => ping.stop()));
      const open = await Promise.all(streams.map((stream) => stream.echoes()));
      await Promise.all(streams.map((stream) => stream.close()));
      return { lost: Object.fromEntries(paths.map((path, at) => [path, results[at].lost])), open };
    };
  }

  async withoutLoss(work: () => Promise<unknown>, paths = Object.keys(PATHS) as Path[]): Promise<void> {
    const stop = await this.startTraffic(paths);
    const [done] = await Promise.allSettled([work()]);
    const traffic = stop();
    if (done.status === "rejected") await traffic.finally(() => Promise.reject(done.reason));
    expect(await traffic).toEqual({
      lost: Object.fromEntries(paths.map((path) => [path, 0])),
      open: [true, true, true],
    });
  }

  /** Whether nothing from `from` gets to the port any more. */
  async closes(from: string, ip: string, port: number): Promise<void> {
    await waitFor(async () => !(await this.on(from).tcp(ip, port, { seconds: 1 })), `${ip}:${port} to close`);
  }

  async namespaces(node: string): Promise<string[]> {
    return (await this.on(node).run("ls /run/netns")).split("\n").filter(Boolean);
  }

  async hasNamespace(node: string, name: string, wanted = true): Promise<void> {
    const what = `${name} to ${wanted ? "appear on" : "leave"} ${node}`;
    await waitFor(async () => (await this.namespaces(node)).includes(name) === wanted, what, 120);
  }

  async labelPackets(node: string): Promise<number> {
    return (await this.on(node).nucleon(["meter", "show", this.id.label])).metering_label.packets;
  }
}
