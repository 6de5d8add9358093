import { lines, memo } from "nucleon/internal";
import type { FakeKernel } from "./kernel.ts";
import { FakeOvsdb, itemsOf, type Row } from "./ovsdb.ts";
import { refuse, sortedRecord, unsupported } from "./refusal.ts";

/** Port numbers start here, so that a snapshot can tell them from the other numbers in a flow. */
const FIRST_OFPORT = 61_001;

interface Datapath {
  /** Each flow's line in a dump, by its table and match. */
  flows: Map<string, string>;
  meters: Map<string, string>;
  /** A change of these empties the flow table. */
  settings?: string;
}

/** The key and the dump line of `cookie=…,table=…,MATCH,actions=…`, whose cookie and actions may be absent. */
function parseFlow(spec: string): [key: string, line: string] {
  const [, cookie, table, written, actions] = /^(?:cookie=(\w+),)?table=(\d+),(.*?)(?:,actions=(.*))?$/.exec(spec);
  // One of the spellings that the switch does not keep.
  const match = written.replace(/(nw_dst=[\d.]+)\/32/, "$1");
  return [`${table} ${match}`, ` cookie=${cookie}, table=${table}, ${match} actions=${actions}`];
}

/** ovs-vswitchd: it opens the ports that its database names, and holds flows and meters. It forwards nothing. */
export class FakeSwitch {
  readonly database = new FakeOvsdb();
  running = true;
  private readonly datapaths = new Map<string, Datapath>();
  private internalPorts: string[] = [];
  private nextOfport = FIRST_OFPORT;

  constructor(private readonly kernel: FakeKernel) {}

  transact(operations: readonly object[]): object[] {
    const results = this.database.transact(operations);
    this.reconfigure();
    return results;
  }

  private reconfigure(): void {
    const { Bridge, Interface } = this.database.tables;
    const { links } = this.kernel.host;
    const internal = Interface.filter(({ type }) => type === "internal").map(({ name }) => name);
    for (const name of this.internalPorts)
      if (!internal.includes(name) && links.has(name)) this.kernel.deleteLink(links.get(name));
    for (const name of internal) if (!links.has(name)) this.kernel.addLink(name, "openvswitch");
    this.internalPorts = internal;

    for (const row of Interface) {
      const isOpen = row.type || links.has(row.name);
      row.ofport = !isOpen ? -1 : Number(row.ofport) > 0 ? row.ofport : this.nextOfport++;
      row.error = isOpen ? ["set", []] : `could not open network device ${row.name} (No such device)`;
    }
    for (const name of this.datapaths.keys()) if (!Bridge.some((row) => row.name === name)) this.datapaths.delete(name);
    for (const { name, fail_mode, datapath_type } of Bridge) {
      const datapath = memo(this.datapaths, name, (): Datapath => ({ flows: new Map(), meters: new Map() }));
      const settings = `${itemsOf(fail_mode)} ${datapath_type ?? ""}`;
      if (datapath.settings !== settings) datapath.flows.clear();
      datapath.settings = settings;
    }
  }

  /** A restart keeps the database, and loses flows and meters. */
  restart(): void {
    this.running = true;
    this.datapaths.clear();
    this.reconfigure();
  }

  appctl(command: string): string {
    if (!this.running) refuse("cannot connect to ovs-vswitchd");
    if (command === "bond/set-active-member") return "done";
    return command === "list-commands" ? "The available commands are:\n  version\n" : unsupported(command);
  }

  ofctl([command, bridge, operand]: readonly string[], input: string, refuses?: RegExp): string {
    if (command === "parse-flows")
      return lines(input)
        .map((spec) => parseFlow(spec)[1])
        .join("\n");
    const { flows, meters } =
      (this.running && this.datapaths.get(bridge)) || refuse(`${bridge} is not a bridge or a socket`);
    const meter = operand?.split(" ")[0];
    switch (command) {
      case "dump-flows": {
        const terms = operand?.split(",") ?? [];
        return [...flows.values()]
          .filter((line) => terms.every((term) => line.split(/[, ]/).includes(term)))
          .join("\n");
      }
      case "dump-aggregate": {
        const [, table = "\\d+"] =
          /^(?:table=(\d+),)?cookie=0x6e750{12}\/0xffff0{12}$/.exec(operand) ?? unsupported(operand);
        const ours = new RegExp(`^ cookie=0x6e75\\w{12}, table=${table},`);
        return `flow_count=${[...flows.values()].filter((line) => ours.test(line)).length}`;
      }
      case "add-flows":
        // A bundle goes in whole or not at all.
        for (const [index, line] of lines(input).entries())
          if (refuses?.test(line)) refuse(`ovs-ofctl: -:${index + 1}: Invalid argument`);
        for (const line of lines(input)) this.modify(flows, line);
        return "";
      case "dump-meters":
        return [...meters.values()].join("\n");
      case "add-meter":
      case "mod-meter":
        if (meters.has(meter) === (command === "add-meter"))
          refuse("OFPT_ERROR: OFPMMFC_METER_EXISTS or UNKNOWN_METER");
        meters.set(meter, operand);
        return "";
      case "del-meter":
        meters.delete(meter);
        return "";
      // Frames to send.
      case "bundle":
        return "";
      default:
        return unsupported(`ovs-ofctl ${command}`);
    }
  }

  private modify(flows: Map<string, string>, line: string): void {
    const [, verb, spec] = /^(\S+) (.*)$/.exec(line);
    if (verb === "add") flows.set(...parseFlow(spec));
    else if (verb === "delete_strict") flows.delete(parseFlow(spec)[0]);
    else for (const [key, flow] of flows) if (flow.startsWith(` ${spec.replace("/-1", ",")}`)) flows.delete(key);
  }

  /** Rows without their UUIDs and empty columns, and flows with port names for port numbers. */
  snapshot() {
    const { database } = this;
    const columns = ({ _uuid, ports, interfaces, controller, ofport, bond_active_slave, ...row }: Row) =>
      sortedRecord(
        Object.entries(row)
          .map(([column, value]) => [column, itemsOf(value).map(String).sort().join(" ")] as const)
          .filter(([, text]) => text !== "" && text !== "0"),
      );
    const names = new Map(database.tables.Interface.map(({ ofport, name }) => [String(ofport), name]));
    const named = (flow: string): string => flow.replace(/\b6\d{4}\b/g, (number) => names.get(number) ?? number);
    const describePort = (port: Row) =>
      [port, ...database.follow("Interface", port.interfaces).sort((a, b) => a.name.localeCompare(b.name))].map(
        columns,
      );
    const describeBridge = (bridge: Row) => ({
      row: columns(bridge),
      ports: sortedRecord(database.follow("Port", bridge.ports).map((port) => [port.name, describePort(port)])),
      flows: [...this.datapaths.get(bridge.name).flows.values()].map(named).sort(),
      meters: [...this.datapaths.get(bridge.name).meters.values()].sort(),
    });
    return sortedRecord(database.tables.Bridge.map((bridge) => [bridge.name, describeBridge(bridge)]));
  }
}
