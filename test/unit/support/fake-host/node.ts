import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  type Change,
  cloudFileOf,
  Engine,
  emptyModel,
  type Feature,
  type Outcome,
  Problems,
  parseDocuments,
  type Request,
  type Work,
} from "nucleon/internal";
import { onTestFinished } from "vitest";
import { serveAllDhcp } from "../../../../plugins/dhcp/index.ts";
import { DRIVER_OF } from "../../../../src/engine/drivers.ts";
import { engine } from "../cloud.ts";
import { FreezingStore } from "../freezing-store.ts";
import { type Call, FakeHost } from "./host.ts";

// The drivers of daemons and leases use the process table and files directly, so on a fake host they do nothing.
for (const driver of [DRIVER_OF.daemon, DRIVER_OF.leases])
  Object.assign(driver, { plan: async () => [], disown: undefined });

/** The work of `apply FILE --yes`. */
export function fileWork(cloud: object): Work {
  const problems = new Problems();
  const documents = parseDocuments(JSON.stringify(cloud), "cloud.yaml", problems);
  return { file: cloudFileOf(documents, problems), problems, edit: serveAllDhcp, yes: true };
}

/** The node n1: the real engine and the built-in features, on a fake host with the NIC eth-ex. Make it inside a test. */
export class FakeNode {
  readonly host: FakeHost;
  readonly store = new FreezingStore(mkdtempSync(join(tmpdir(), "nucleon-fake-")));
  readonly config = { flags: [{ key: "host", value: "n1", where: () => "--host" }] };
  readonly engine: Engine;

  constructor({
    vms = [] as readonly string[],
    features = [] as Feature[],
    host = undefined as FakeHost | undefined,
  } = {}) {
    this.host = host ?? new FakeHost();
    this.engine = new Engine(this.store, [...engine.features, ...features], () => this.host);
    if (!host) this.host.kernel.addLink("eth-ex", "");
    for (const name of vms) this.host.plug(name);
    onTestFinished(() => rmSync(this.store.dir, { recursive: true, force: true }));
  }

  change(request: Partial<Request> = {}): Promise<Outcome> {
    return this.engine.change({ config: this.config, ...request });
  }

  /** Applies a cloud file. Unlike the command, it compares only what has changed, so that a wrong scope shows. */
  apply(cloud: object, request: Partial<Request> = {}): Promise<Outcome> {
    return this.change({ ...fileWork(cloud), ...request });
  }

  teardown(request: Partial<Request> = {}): Promise<Outcome> {
    const replace = ({ settings }) => ({ ...emptyModel(), settings });
    return this.change({ replace, last: true, scope: { everything: true }, ...request });
  }

  /** What `status` would report. */
  async drift(): Promise<Change[]> {
    return (await this.change({ check: true, tolerant: true, scope: { everything: true } })).hostChanges;
  }

  /** Runs `act` before the `nth` command from now on that `counts`. */
  at(nth: number, act: (call: Call) => unknown, counts: (call: Call) => boolean = () => true): void {
    let seen = 0;
    this.host.before = (call) => counts(call) && ++seen === nth && act(call);
  }

  get stateFiles(): string[] {
    return readdirSync(this.store.dir).sort();
  }
}
