import { indexBy, memo, retained, retainedMap } from "../util/collections.ts";
import { decodeRow, modifiedRow, type Row, type WireRow } from "./rows.ts";
import {
  type BridgeState,
  controllerField,
  type InterfaceState,
  type PortState,
  type SwitchState,
} from "./switch-state.ts";

export const SWITCH_COLUMNS = {
  Bridge: [
    "name",
    "ports",
    "fail_mode",
    "protocols",
    "datapath_type",
    "datapath_id",
    "mcast_snooping_enable",
    "flood_vlans",
    "controller",
    "other_config",
    "external_ids",
  ],
  Port: ["name", "interfaces", "tag", "vlan_mode", "trunks", "bond_mode", "lacp", "other_config", "external_ids"],
  Interface: [
    "name",
    "type",
    "options",
    "bfd",
    "ofport",
    "error",
    "mtu_request",
    "ingress_policing_rate",
    "ingress_policing_burst",
    "external_ids",
  ],
  Controller: ["target", "inactivity_probe", "connection_mode"],
};
export type SwitchTable = keyof typeof SWITCH_COLUMNS;

const uuidsOf = (field: unknown): string[] => (field ?? []) as string[];
const inUuidOrder = (a: Row, b: Row): number => (a.uuid < b.uuid ? -1 : 1);

const interfaceStateOf = ({ uuid, fields }: Row): InterfaceState => ({
  uuid,
  fields,
  name: String(fields.name),
  ofport: Number(fields.ofport) > 0 ? Number(fields.ofport) : undefined,
  error: fields.error as string | undefined,
});

/**
 * The rows of the switch's tables, and the `SwitchState` that they add up to. A bridge or a port that has not changed
 * is the same object in the next state, and no state is changed once it is handed out.
 */
export class SwitchTables {
  private readonly rows: Record<SwitchTable, Map<string, Row>> = {
    Bridge: new Map(),
    Port: new Map(),
    Interface: new Map(),
    Controller: new Map(),
  };
  /** Each bridge's `ports` column. It is kept out of the row, which so stays the same when a port comes or goes. */
  private readonly portsOfBridge = new Map<string, Set<string>>();
  private readonly portOfInterface = new Map<string, string>();
  /** The ports that may differ from those of `last`. */
  private readonly stale: Set<string>;

  /** The tables start empty. `last` lends its objects to the first state. */
  constructor(private last: SwitchState) {
    this.stale = new Set(last.ports.values().map(({ uuid }) => uuid));
  }

  insert(table: SwitchTable, uuid: string, columns: WireRow): void {
    this.rows[table].set(uuid, { uuid, fields: {} });
    this.modify(table, uuid, columns);
  }

  /** Applies a difference in the notation of `update2`. */
  modify(table: SwitchTable, uuid: string, { ports, ...difference }: WireRow): void {
    const row = modifiedRow(this.rows[table].get(uuid) ?? { uuid, fields: {} }, difference);
    this.rows[table].set(uuid, row);
    if (ports) this.togglePorts(uuid, uuidsOf(decodeRow({ ports }).fields.ports));
    for (const member of uuidsOf(row.fields.interfaces)) this.portOfInterface.set(member, uuid);
    this.touch(table, uuid);
  }

  delete(table: SwitchTable, uuid: string): void {
    this.touch(table, uuid);
    for (const port of this.portsOfBridge.get(uuid) ?? []) this.stale.add(port);
    for (const byUuid of [this.rows[table], this.portsOfBridge, this.portOfInterface]) byUuid.delete(uuid);
  }

  private touch(table: SwitchTable, uuid: string): void {
    const port = table === "Port" ? uuid : this.portOfInterface.get(uuid);
    if (port) this.stale.add(port);
  }

  private togglePorts(bridge: string, ports: readonly string[]): void {
    const held = memo(this.portsOfBridge, bridge, () => new Set<string>());
    for (const port of ports) {
      if (!held.delete(port)) held.add(port);
      this.stale.add(port);
    }
  }

  private follow(table: SwitchTable, field: unknown): Row[] {
    return uuidsOf(field).flatMap((uuid) => this.rows[table].get(uuid) ?? []);
  }

  private bridgeStateOf({ uuid, fields }: Row): BridgeState {
    const controller = controllerField(this.follow("Controller", fields.controller).map((row) => row.fields));
    return { uuid, name: String(fields.name), fields: { ...fields, controller } };
  }

  private portStateOf(uuid: string, bridges: readonly BridgeState[]): PortState | undefined {
    const fields = this.rows.Port.get(uuid)?.fields;
    const bridge = bridges.find((one) => this.portsOfBridge.get(one.uuid)?.has(uuid));
    const members = this.follow("Interface", fields?.interfaces).map(interfaceStateOf);
    const first = members.find(({ ofport }) => ofport) ?? members[0];
    if (!fields || !bridge || !first) return undefined;
    return retained(this.last.ports.get(String(fields.name)), {
      uuid,
      fields,
      name: String(fields.name),
      bridge: bridge.name,
      tag: fields.tag as number | undefined,
      interface: first,
      interfaces: members,
      members: members.map(({ name }) => name),
      type: String(first.fields.type ?? ""),
      ofport: first.ofport,
      error: first.error,
      portId: first.fields["external_ids:iface-id"] as string | undefined,
    });
  }

  /** They are sorted, so that a daemon sees them in the order in which a command does. */
  private ports(bridges: readonly BridgeState[]): Map<string, PortState> {
    const { stale, last } = this;
    if (stale.size === 0) return last.ports;
    const before = [...last.ports.values()];
    const ports = before
      .filter(({ uuid }) => !stale.has(uuid))
      .concat([...stale].flatMap((uuid) => this.portStateOf(uuid, bridges) ?? []))
      .sort(inUuidOrder);
    stale.clear();
    const isSame = ports.length === before.length && ports.every((port, index) => port === before[index]);
    return isSame ? last.ports : indexBy(ports, ({ name }) => name);
  }

  state(): SwitchState {
    const all = [...this.rows.Bridge.values()].sort(inUuidOrder).map((row) => this.bridgeStateOf(row));
    const bridges = retainedMap(
      this.last.bridges,
      indexBy(all, ({ name }) => name),
    );
    const ports = this.ports(all);
    if (bridges !== this.last.bridges || ports !== this.last.ports) this.last = { bridges, ports };
    return this.last;
  }
}
