import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execa, type ResultPromise } from "execa";
import { childrenOf, signalPid } from "../../../plugins/lab/sandbox.ts";
import { splitWords } from "../../../src/exec/words.ts";
import type { Lab } from "./lab.ts";
import { snapshotOf } from "./snapshot.ts";

export const BINARY = fileURLToPath(new URL("../../../dist/nucleon", import.meta.url));

export interface MachineInfo {
  name: string;
  kind: string;
  /** Null while the host is off. */
  pid: number | null;
  off: boolean;
  cuts: { device: string; link: "pulled" | "silent" | null; from: string | null }[];
  addresses: { device: string; cidr: string }[];
  node?: string | null;
  port_id?: string;
  mac_address?: string;
  tap?: string;
}

/** Words, or a line that is split at spaces and honours quotes. No shell sees it. */
export type Command = string | readonly string[];

export interface RunOptions {
  input?: string;
  env?: Record<string, string>;
  /** A namespace of the machine. */
  netns?: string;
}

/** What bin/kernel-vm sets for a slow CPU. */
const PACE = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => /^(BUN_JSC_|NUCLEON_DEADLINE)/.test(name)),
);

const wordsOf = (command: Command): string[] =>
  typeof command === "string" ? (splitWords(command) ?? []) : [...command];

/** Tries until `probe` returns something truthy without throwing, and returns that. */
export async function waitFor<T>(
  probe: () => T | Promise<T>,
  what = String(probe),
  seconds = 60,
): Promise<NonNullable<T>> {
  const end = Date.now() + seconds * 1000;
  for (let pause = 20; ; pause = Math.min(pause * 2, 500)) {
    let cause: unknown;
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}${cause ? `: ${cause}` : ""}`, { cause });
    await sleep(pause);
  }
}

/** A process that runs on a machine until it is stopped, or until the lab ends. */
export class Background {
  stdout = "";
  stderr = "";
  running = true;
  /** Its exit status; undefined when a signal ended it. */
  readonly exited: Promise<number | undefined>;

  constructor(private readonly child: ResultPromise) {
    child.stdout?.on("data", (data) => (this.stdout += data));
    child.stderr?.on("data", (data) => (this.stderr += data));
    this.exited = child.then(({ exitCode }) => {
      this.running = false;
      return exitCode;
    });
  }

  /** The program and all below it, by their pids outside the lab. */
  get pids(): number[] {
    const below = (pid: number): number[] => childrenOf(pid).flatMap((child) => [child, ...below(child)]);
    return below(this.child.pid as number);
  }

  /** Each whole line of stdout, as JSON. */
  get events() {
    return this.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  write(text: string): void {
    this.child.stdin?.write(text);
  }

  async waitForOutput(pattern: RegExp | string, seconds?: number): Promise<void> {
    const all = () => this.stdout + this.stderr;
    const isSeen = () => (typeof pattern === "string" ? all().includes(pattern) : pattern.test(all()));
    await waitFor(() => isSeen() || !this.running, String(pattern), seconds).catch(() => {});
    if (!isSeen())
      throw new Error(`${pattern} was not printed; ${this.running ? "running" : "ended"}, with:\n${all()}`);
  }

  /** nsenter passes no signal on, so it goes to nsenter's child. Under `setsid`, that leads a group of its own. */
  async signal(name: NodeJS.Signals, wholeGroup = false): Promise<void> {
    const targets = () => (this.running ? childrenOf(this.child.pid as number) : []);
    await waitFor(() => !this.running || targets().length > 0, "the process to start");
    for (const pid of targets()) signalPid(wholeGroup ? -pid : pid, name);
  }

  /** Kills it together with its workers. */
  async crash(): Promise<void> {
    for (const pid of this.pids) signalPid(pid, "SIGKILL");
    await this.exited;
  }

  async stop(name: NodeJS.Signals = "SIGTERM"): Promise<number | undefined> {
    await this.signal(name);
    return this.exited;
  }
}

const endpoint = (ip: string, port: number) => `${ip.includes(":") ? `[${ip}]` : ip}:${port}`;

/** socat writes IPv6 in full, and IPv4 as mapped. */
export function plainAddress(text: string): string {
  const short = new URL(`http://${text}`).hostname.replace(/[[\]]/g, "");
  const mapped = /^::ffff:(\w+):(\w+)$/.exec(short)?.slice(1);
  return mapped?.flatMap((hex) => [Number(`0x${hex}`) >> 8, Number(`0x${hex}`) & 255]).join(".") ?? short;
}

export class Machine {
  constructor(
    readonly lab: Lab,
    public info: MachineInfo,
  ) {}

  get name(): string {
    return this.info.name;
  }

  /** A guest's first address, or a host's on the management network. */
  get ip(): string {
    return this.info.addresses[0]?.cidr.split("/")[0] ?? "";
  }

  private get pid(): number {
    if (this.info.pid === null) throw new Error(`${this.name} is off`);
    return this.info.pid;
  }

  /** Where a path of this machine, such as /var/lib/nucleon or /run/x, is to be found from outside it. */
  path(path: string): string {
    return join(`/proc/${this.pid}/root`, path);
  }

  private start(command: Command, { env, netns }: RunOptions, stdio: object) {
    const enter = [`--target=${this.pid}`, "--net", "--mount", "--pid", "--uts", "--ipc", "--"];
    const inner = netns ? ["ip", "netns", "exec", netns] : [];
    return execa("nsenter", [...enter, "env", `--chdir=${process.cwd()}`, ...inner, ...wordsOf(command)], {
      env: { PATH: `/run/lab/bin:${process.env.PATH}:/usr/sbin:/sbin`, LC_ALL: "C.UTF-8", ...PACE, ...env },
      extendEnv: false,
      reject: false,
      maxBuffer: 2 ** 30,
      ...stdio,
    });
  }

  /** Runs a command, whatever comes of it. */
  async try(command: Command, options: RunOptions = {}) {
    const { exitCode, stdout, stderr } = await this.start(command, options, { input: options.input ?? "" });
    return { status: exitCode ?? -1, stdout: String(stdout), stderr: String(stderr) };
  }

  /** Runs a command that must succeed, and returns its output. */
  async run(command: Command, options: RunOptions = {}): Promise<string> {
    const { status, stdout, stderr } = await this.try(command, options);
    if (status === 0) return stdout;
    throw new Error(`on ${this.name}, ${wordsOf(command).join(" ")} exited with ${status}:\n${stderr}${stdout}`);
  }

  sh(script: string, options: RunOptions = {}): Promise<string> {
    // With a socket for its input, bash would read ~/.bashrc.
    return this.run(["bash", "--norc", "-ec", script], options);
  }

  spawn(command: Command, options: RunOptions = {}): Background {
    return new Background(this.start(command, options, { buffer: false }) as ResultPromise);
  }

  /** Runs `nucleon … --json`, which must succeed, and returns the document. */
  async nucleon(command: Command, options: RunOptions = {}) {
    return JSON.parse(await this.run(["nucleon", ...wordsOf(command), "--json"], options));
  }

  /** As `nucleon`, whatever comes of it: the document, such as `{ error }`, with the exit `status` added. */
  async tryNucleon(command: Command, options: RunOptions = {}) {
    const { status, stdout, stderr } = await this.try(["nucleon", ...wordsOf(command), "--json"], options);
    if (stdout === "") throw new Error(`on ${this.name}, nucleon exited with ${status} and no JSON:\n${stderr}`);
    return { ...JSON.parse(stdout), status };
  }

  /** Writes the machine's own /etc/resolv.conf. */
  async useNameServers(...servers: string[]): Promise<void> {
    await this.run("tee /etc/resolv.conf", { input: servers.map((server) => `nameserver ${server}\n`).join("") });
  }

  async lease() {
    return (await this.lab.lease(this.name))[0];
  }

  /** Whether an echo comes back. It returns at the first one, so only a "no" takes all of `seconds`. */
  async ping(ip: string, { seconds = 15, size = 56, from = "", ...options }: RunOptions & PingOptions = {}) {
    const flags = ["-n", "-c1", "-i0.2", `-w${seconds}`, `-s${size}`, "-Mdo", ...(from ? ["-I", from] : [])];
    const end = Date.now() + seconds * 1000;
    // An ICMP error ends ping early, and a path that is still coming up may send one.
    while ((await this.try(["ping", ...flags, ip], options)).status !== 0) {
      if (Date.now() + 200 >= end) return false;
      await sleep(200);
    }
    return true;
  }

  /** True when two seconds of pings get no answer. */
  async cannotPing(ip: string, options: RunOptions & PingOptions = {}): Promise<boolean> {
    return !(await this.ping(ip, { seconds: 2, ...options }));
  }

  /**
   * Pings every 10 ms, from the first answer until `stop`. An echo counts as lost when a later one was answered.
   * The userspace datapath's flow cache is off meanwhile, unless `asShipped`, so that a loss can only be ours.
   */
  async startPing(ip: string, { asShipped = false, ...options }: RunOptions & { asShipped?: boolean } = {}) {
    const restoreCache = asShipped ? undefined : await this.lab.suspendFlowCache();
    const ping = this.spawn(["ping", "-n", "-i0.01", ip], options);
    const answered = () => [...ping.stdout.matchAll(/bytes from .* icmp_seq=(\d+)/g)].map((match) => Number(match[1]));
    await ping.waitForOutput("bytes from");
    return {
      /** Waits for answers to flow first, so that an outage that lasts is an error and never zero loss. */
      async stop() {
        const before = answered().length;
        await waitFor(() => answered().length >= before + 20, `${ip} to answer again`).finally(() =>
          ping.stop("SIGINT"),
        );
        await restoreCache?.();
        const seen = new Set(answered());
        const sent = Math.max(...seen) - Math.min(...seen) + 1;
        return { sent, lost: sent - seen.size };
      },
    };
  }

  /** Serves a port in both IP versions: it tells each client the address that it sees, and then over TCP echoes. */
  async listen(port: number, protocol: "tcp" | "udp" = "tcp", options: RunOptions = {}): Promise<Background> {
    const [address, reply] =
      protocol === "tcp"
        ? [`TCP6-LISTEN:${port},reuseaddr`, "echo $SOCAT_PEERADDR; exec cat"]
        : [`UDP6-RECVFROM:${port}`, "read -r _; echo $SOCAT_PEERADDR"];
    const server = this.spawn(["socat", "-dd", "-t10", `${address},ipv6only=0,fork`, `SYSTEM:${reply}`], options);
    await server.waitForOutput(/listening on|receiving on/);
    return server;
  }

  /** Sends each UDP datagram back whole, however large. */
  async echoUdp(port: number): Promise<Background> {
    const server = this.spawn(["socat", "-dd", "-b65000", `UDP-RECVFROM:${port},fork`, "PIPE"]);
    await server.waitForOutput("receiving on");
    return server;
  }

  private async ask(address: string, seconds: number, options: RunOptions): Promise<string | undefined> {
    const end = Date.now() + seconds * 1000;
    do {
      const client = this.spawn(["socat", "-", address], options);
      const hasAnswer = () => client.stdout.includes("\n");
      for (let turn = 0; client.running && !hasAnswer() && Date.now() < end; turn++) {
        if (turn % 25 === 0) client.write("hello\n");
        await sleep(10);
      }
      await client.stop("SIGKILL");
      if (hasAnswer()) return plainAddress(client.stdout.split("\n")[0] as string);
      await sleep(100);
    } while (Date.now() < end);
    return undefined;
  }

  /** Connects to a `listen`er. Returns the address that it saw, or undefined when `seconds` pass without an answer. */
  tcp(ip: string, port: number, { seconds = 15, ...options }: RunOptions & { seconds?: number } = {}) {
    return this.ask(`TCP:${endpoint(ip, port)}`, seconds, options);
  }

  udp(ip: string, port: number, { seconds = 15, ...options }: RunOptions & { seconds?: number } = {}) {
    return this.ask(`UDP:${endpoint(ip, port)}`, seconds, options);
  }

  /** Opens a TCP connection to a `listen`er, and keeps it. */
  async stream(ip: string, port: number, options: RunOptions = {}) {
    const client = this.spawn(["socat", "-", `TCP:${endpoint(ip, port)},nodelay`], options);
    await client.waitForOutput("\n");
    if (!client.stdout.includes("\n")) throw new Error(`no connection to ${endpoint(ip, port)}: ${client.stderr}`);
    let count = 0;
    return {
      peer: plainAddress(client.stdout.split("\n")[0] as string),
      /** Whether a line still gets there and back on this same connection. */
      async echoes(seconds = 15): Promise<boolean> {
        const line = `line ${++count}\n`;
        if (client.running) client.write(line);
        await client.waitForOutput(line, seconds).catch(() => {});
        return client.stdout.includes(line);
      },
      /** Sends a line every 50 ms, until the returned function is called. */
      keepTalking(): () => void {
        const timer = setInterval(() => client.running && client.write(`line ${++count}\n`), 50);
        return () => clearInterval(timer);
      },
      close: () => client.stop("SIGKILL"),
    };
  }

  async restartSwitch(): Promise<void> {
    await this.lab.command(["restart", this.name, "--switch"]);
  }

  async reboot(): Promise<void> {
    await this.lab.command(["restart", this.name]);
  }

  /** A power loss: the host says no goodbye. */
  async powerOff(): Promise<void> {
    await this.lab.command(["off", this.name]);
  }

  async powerOn(): Promise<void> {
    await this.lab.command(["on", this.name]);
  }

  /** Pulls the cables of these NICs, or of all. `silent` keeps the carrier, as does `from`, which parts only that pair. */
  async cut(nics: string[] = [], { silent, from }: { silent?: boolean; from?: string | Machine } = {}): Promise<void> {
    const other = from instanceof Machine ? from.name : from;
    await this.lab.command([
      "cut",
      this.name,
      ...nics,
      ...(silent ? ["--silent"] : []),
      ...(other ? ["--from", other] : []),
    ]);
  }

  async mend(nics: string[] = []): Promise<void> {
    await this.lab.command(["mend", this.name, ...nics]);
  }

  /** A bridge's flows, sorted, with ports by name and no counters. */
  async flows(bridge: string): Promise<string[]> {
    const dump = await this.run([
      "ovs-ofctl",
      "-O",
      "OpenFlow10,OpenFlow13",
      "--names",
      "--no-stats",
      "dump-flows",
      bridge,
    ]);
    return dump
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean)
      .sort();
  }

  /** All of the host's state that nucleon may change, in a form to compare with `toEqual`. */
  snapshot() {
    return snapshotOf(this);
  }
}

interface PingOptions {
  seconds?: number;
  /** Bytes of payload. The packet is never fragmented. */
  size?: number;
  from?: string;
}
