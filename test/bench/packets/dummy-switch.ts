// A node's switch whose ports are Open vSwitch's dummies. Hundreds of veths would make the userspace datapath the main cost.
import { mkdirSync, readFileSync } from "node:fs";
import { OvsdbSocket } from "../../../src/ovs-lib/ovsdb-socket.ts";
import type { Machine } from "../../e2e/support/lab.ts";
import type { Port } from "./tenants.ts";

const DEADLINE_MS = 600_000;

/** Ports of the default type become dummies. The type "dummy" would not do: it slows ovn-controller down. */
const START = `ulimit -n "$(ulimit -Hn)"
  ovs-vswitchd --enable-dummy=system --pidfile --detach --no-chdir -vconsole:off -vsyslog:off`;

export const namedUuid = (name: string) => ["named-uuid", name];
export const insert = (table: string, name: string, row: object) => ({ op: "insert", table, "uuid-name": name, row });

/** Adds new rows to a set in the row that has this name. */
export const addTo = (table: string, name: string, column: string, rows: readonly string[]) => ({
  op: "mutate",
  table,
  where: [["name", "==", name]],
  mutations: [[column, "insert", ["set", rows.map(namedUuid)]]],
});

/** An open connection to a database on a machine, so that no client's start is timed. */
export class Database {
  private readonly socket: OvsdbSocket;

  constructor(
    machine: Machine,
    path: string,
    private readonly name: string,
  ) {
    this.socket = new OvsdbSocket(`unix:${machine.path(path)}`);
  }

  async transact(operations: readonly object[]): Promise<void> {
    const results = (await this.socket.call("transact", [this.name, ...operations], DEADLINE_MS)) as {
      error?: string;
    }[];
    const failure = results.find((result) => result?.error);
    if (failure) throw new Error(`${this.name} refused a transaction: ${JSON.stringify(failure)}`);
  }
}

export class DummySwitch {
  /** Where the frames that leave by each guest's port are written, under the port's name. */
  readonly captures: string;
  private readonly database: Database;

  private constructor(private readonly node: Machine) {
    this.captures = `${node.lab.dir}/captures-${node.name}`;
    this.database = new Database(node, "/run/openvswitch/db.sock", "Open_vSwitch");
  }

  static async on(node: Machine): Promise<DummySwitch> {
    const dummy = new DummySwitch(node);
    mkdirSync(dummy.captures);
    await dummy.stop();
    await dummy.start();
    return dummy;
  }

  private get pid(): string {
    return readFileSync(this.node.path("/run/openvswitch/ovs-vswitchd.pid"), "utf8").trim();
  }

  get controlSocket(): string {
    return `unix:${this.node.path(`/run/openvswitch/ovs-vswitchd.${this.pid}.ctl`)}`;
  }

  async stop(): Promise<void> {
    await this.node.sh(`ovs-appctl exit; tail --pid=${this.pid} --sleep-interval=0.01 -f /dev/null`);
  }

  /** Returns once the switch has its bridges and ports. */
  async start(): Promise<void> {
    await this.node.sh(START);
  }

  /** Adds guests to br-int in one transaction. */
  plug(guests: readonly Port[]): Promise<void> {
    const rows = guests.flatMap(({ id, name }, at) => {
      const options = ["map", [["tx_pcap", `${this.captures}/${name}`]]];
      return [
        insert("Interface", `interface${at}`, { name, options, external_ids: ["map", [["iface-id", id]]] }),
        insert("Port", `port${at}`, { name, interfaces: namedUuid(`interface${at}`) }),
      ];
    });
    const ports = guests.map((_, at) => `port${at}`);
    return this.database.transact([...rows, addTo("Bridge", "br-int", "ports", ports)]);
  }

  /** As `plug`, and waits until the switch has opened them. */
  async plugAndWait(guests: readonly Port[]): Promise<void> {
    await this.plug(guests);
    await this.node.run(`ovs-vsctl --timeout=600 wait-until Interface ${guests.at(-1)?.name} ofport>0`);
  }

  /** On all bridges but the lab's own. */
  async flowCount(): Promise<number> {
    const script = `for bridge in $(ovs-vsctl list-br | grep -vx br-ul); do ovs-ofctl -O OpenFlow13 dump-aggregate $bridge; done |
      awk -F flow_count= '{ flows += $2 } END { print flows }'`;
    return Number(await this.node.sh(script));
  }
}
