import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { ApiClient } from "../support/api.ts";
import { Background, BINARY, type Lab, type Machine } from "../support/lab.ts";

export class Client extends ApiClient {
  constructor(
    readonly url: string,
    private readonly headers: Record<string, string> = {},
    /** Further options of `fetch`. */
    private readonly options: object = {},
  ) {
    super();
  }

  withToken(token: string): Client {
    return new Client(this.url, { "x-auth-token": token }, this.options);
  }

  /** `fetch` repeats a PUT or DELETE whose reused connection is cut, so this client reuses none. */
  withoutRepeats(): Client {
    return new Client(this.url, this.headers, { ...this.options, keepalive: false });
  }

  /** Bytes and streams are sent as they are, like a string. */
  async request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const isRaw = typeof body === "string" || body instanceof Uint8Array || body instanceof ReadableStream;
    const response = await fetch(`${this.url}/v2.0/${path}`, {
      method,
      headers: { "content-type": "application/json", ...this.headers, ...headers },
      body: isRaw ? body : JSON.stringify(body),
      ...this.options,
    });
    const text = await response.text();
    return { status: response.status, body: /^\s*(null|[{[])/.test(text) ? JSON.parse(text) : text || undefined };
  }

  /** A network with one IPv4 subnet. */
  async network(cidr: string, fields: object = {}, subnetFields: object = {}) {
    const { id: network_id } = await this.create("networks", fields);
    const { id: subnet_id } = await this.create("subnets", { network_id, ip_version: 4, cidr, ...subnetFields });
    return { network_id, subnet_id };
  }

  /** The status and the error's type, as in "404 PortNotFound". */
  async verdict(method: string, path: string, body?: unknown): Promise<string> {
    const answer = await this.request(method, path, body);
    return [answer.status, answer.body?.NeutronError?.type].filter(Boolean).join(" ");
  }
}

/** Options of `fetch` that lead to port 9696 of a lab's machine, by way of a socket in the lab's folder. */
export async function proxyTo(lab: Lab, host: Machine, address = "127.0.0.1"): Promise<object> {
  const unix = join(lab.dir, `${host.name}-api.sock`);
  await host
    .spawn(["socat", "-dd", "-t0", `UNIX-LISTEN:${unix},fork,unlink-early,backlog=128`, `TCP:${address}:9696,nodelay`])
    .waitForOutput("listening on");
  return { unix };
}

export const set = (options: Record<string, unknown>): string[] =>
  Object.entries(options).flatMap(([key, value]) => (value === undefined ? [] : ["--set", `${key}=${value}`]));

/** `nucleon server` from the compiled binary. `shared` are the flags that its other commands need too. */
export abstract class Server {
  daemon!: Background;
  admin!: Client;
  token = "";
  protected reach: object = {};

  constructor(readonly shared: readonly string[]) {}

  protected abstract spawn(args: string[]): Background;
  abstract stop(signal?: NodeJS.Signals): Promise<number | undefined>;

  /** Starts it, and does not wait. */
  launch(...flags: string[]): void {
    this.daemon = this.spawn(["server", "--json", ...this.shared, ...flags]);
  }

  /** The token of the first start is kept for later ones. */
  async start(...flags: string[]): Promise<this> {
    this.launch(...flags);
    await this.daemon.waitForOutput(/"event":"listening".*\n/);
    this.token = this.event("token")?.token ?? this.token;
    this.admin = new Client(this.event("listening").url, { "x-auth-token": this.token }, this.reach);
    return this;
  }

  event(name: string) {
    return this.daemon.events.find(({ event }) => event === name);
  }

  /** `nucleon server … --json`, whatever comes of it: the document, with the exit `status` added. */
  async command(...args: string[]) {
    const run = this.spawn(["server", ...args, ...this.shared, "--json"]);
    const status = await run.exited;
    return { ...JSON.parse(run.stdout), status };
  }

  async member(project: string, role = "member"): Promise<Client> {
    const { token } = await this.command("token", "add", `${project}-${role}`, "--project", project, "--role", role);
    return this.admin.withToken(token);
  }
}

/** On a free port of this machine's loopback, with no agents. */
export class LocalServer extends Server implements AsyncDisposable {
  readonly dir: string;
  pid = 0;

  constructor(...shared: string[]) {
    const dir = mkdtempSync(join(tmpdir(), "nucleon-server-"));
    super(["--state-dir", dir, ...shared]);
    this.dir = dir;
  }

  protected spawn(args: string[]): Background {
    const child = execa("setpriv", ["--pdeathsig=KILL", BINARY, ...args], { reject: false, buffer: false });
    if (args[1] === "--json") this.pid = child.pid as number;
    return new Background(child);
  }

  override launch(...flags: string[]): void {
    super.launch(...(flags.includes("--listen") ? flags : ["--listen", "0", ...flags]));
  }

  async stop(signal: NodeJS.Signals = "SIGTERM") {
    if (this.daemon?.running) process.kill(this.pid, signal);
    return this.daemon?.exited;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop("SIGKILL");
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** On a machine of the lab, at its usual address. */
export class LabServer extends Server {
  private constructor(
    readonly host: Machine,
    shared: readonly string[],
  ) {
    super(shared);
  }

  static async on(lab: Lab, name: string, ...shared: string[]): Promise<LabServer> {
    const server = new LabServer(lab.on(name), shared);
    server.reach = await proxyTo(lab, server.host);
    return server;
  }

  protected spawn(args: string[]): Background {
    return this.host.spawn(["nucleon", ...args]);
  }

  stop(signal?: NodeJS.Signals) {
    return this.daemon.stop(signal);
  }
}
