// Moves NICs into, out of and between bonds. A NIC keeps its Interface row, and so the settings that others gave it.
import { type Change, change } from "../model/change.ts";
import { same } from "../util/collections.ts";
import type { SwitchPortObject } from "./objects.ts";
import {
  describeFields,
  editsFor,
  type Fields,
  insertRow,
  type Operation,
  onBridge,
  ownershipOf,
  updateRow,
} from "./rows.ts";
import { bondNameOf, type InterfaceState, isOurBond, type PortState, type SwitchState } from "./switch-state.ts";

/** What to do for the bonds, and for the plain ports whose NICs come from one or go into one. */
export interface BondPlan {
  /** The ports, described or live, that this plan takes care of. */
  ports: Set<string>;
  /** Takes out the members whose devices were made anew, since OVS keeps a stale handle to each. */
  detach: Operation[];
  /** One transaction, so that a bridge never has two ways out, which would be a loop. */
  operations: Operation[];
  changes: Change[];
  /** The NICs that the switch has to open. */
  added: string[];
  /** Each bond that ends, with the NIC that stays. */
  survivors: [bond: string, nic: string][];
  /** Each new bond, with the member to start on. OVS may choose one before it has read them all. */
  starters: [bond: string, nic: string][];
}

interface BondInput {
  state: SwitchState;
  wanted: ReadonlyMap<string, SwitchPortObject>;
  /** The host's links. */
  links: ReadonlyMap<string, { mac: string }>;
  fieldsOf: (port: SwitchPortObject) => Fields;
}

const nicsOf = ({ name, members }: SwitchPortObject): readonly string[] => members ?? [name];
const listed = (nics: readonly string[]): string => `members=${nics.toSorted().join(",")}`;
const references = (rows: readonly InterfaceState[]): unknown[] => rows.map(({ uuid }) => ["uuid", uuid]);

class BondPlanner {
  readonly plan: BondPlan = {
    ports: new Set(),
    detach: [],
    operations: [],
    changes: [],
    added: [],
    survivors: [],
    starters: [],
  };
  private readonly holders = new Map<string, PortState>();
  private rowCount = 0;

  constructor(private readonly input: BondInput) {
    const { state, wanted } = input;
    const bonds = [...state.bridges.keys()]
      .flatMap((bridge) => state.ports.get(bondNameOf(bridge)) ?? [])
      .filter(isOurBond);
    for (const bond of bonds) for (const nic of bond.members) this.holders.set(nic, bond);
    const ports = [...wanted.values()].filter(
      ({ name, members, ownership }) => members || (ownership === "shared" && this.holders.has(name)),
    );
    for (const nic of ports.flatMap(nicsOf)) {
      const plain = state.ports.get(nic);
      if (plain && !this.holders.has(nic)) this.holders.set(nic, plain);
    }
    for (const port of ports) this.planPort(port);
    for (const live of new Set(this.holders.values())) if (!wanted.get(live.name)?.members) this.remove(live);
  }

  private rowOf(nic: string): InterfaceState | undefined {
    return this.holders.get(nic)?.interfaces.find(({ name }) => name === nic);
  }

  private isStale({ name, ofport, fields }: InterfaceState): boolean {
    return !ofport && !fields.type && this.input.links.has(name);
  }

  /** The reference to a NIC's Interface row, which is inserted unless the NIC has one that works. */
  private interfaceOf(nic: string): unknown {
    const row = this.rowOf(nic);
    if (row && !this.isStale(row)) return ["uuid", row.uuid];
    const name = `bond${this.rowCount++}`;
    this.plan.operations.push(insertRow("Interface", name, { name: nic, ...editsFor(undefined, {}) }));
    this.plan.added.push(nic);
    return ["named-uuid", name];
  }

  private insert(bridge: string, name: string, fields: Fields, interfaces: readonly unknown[]): void {
    const row = `bond${this.rowCount++}`;
    this.plan.operations.push(
      insertRow("Port", row, { name, ...fields }, { interfaces: ["set", interfaces] }),
      onBridge(bridge, "insert", ["named-uuid", row]),
    );
  }

  private planPort(port: SwitchPortObject): void {
    const { state, links, fieldsOf } = this.input;
    const { bridge, name, members } = port;
    const nics = nicsOf(port);
    const live = members && state.ports.get(name);
    this.plan.ports.add(name);
    if (live) {
      this.update(port, live);
      return;
    }
    const fields = fieldsOf(port);
    const carrying = nics.find((nic) => this.holders.get(nic)?.bridge === bridge);
    // Start on the NIC that carries the traffic now, or else the first. OVS names the active member by its MAC.
    const first = carrying ?? (nics[0] as string);
    const active = members && links.get(first)?.mac;
    if (members) this.plan.starters.push([name, first]);
    const row = this.rowOf(name);
    const isForeign = !members && row && ownershipOf(row) !== "created";
    this.insert(
      bridge,
      name,
      { ...editsFor(undefined, fields, isForeign ? "adopted" : "created"), bond_active_slave: active || undefined },
      nics.map((nic) => this.interfaceOf(nic)),
    );
    if (!members && carrying) this.plan.survivors.push([this.holders.get(name)?.name as string, name]);
    const description = [members && listed(members), describeFields(fields, fields)].filter(Boolean).join(" ");
    this.plan.changes.push(change("switch-port", `${bridge}/${name}`, undefined, description));
  }

  private update(port: SwitchPortObject, live: PortState): void {
    const nics = nicsOf(port);
    const edits = editsFor(live, this.input.fieldsOf(port), "created");
    const { stale = [], sound = [] } = Object.groupBy(live.interfaces, (row) =>
      this.isStale(row) ? "stale" : "sound",
    );
    const keepsMembers = stale.length === 0 && same(nics.toSorted(), live.members.toSorted());
    if (keepsMembers && Object.keys(edits).length === 0) return;

    // A port cannot be left without an interface. With none that works, OVS holds no handle for it either.
    if (stale.length > 0 && sound.length > 0)
      this.plan.detach.push(...updateRow("Port", live, {}, { interfaces: ["set", references(sound)] }));
    const raw = keepsMembers ? {} : { interfaces: ["set", nics.map((nic) => this.interfaceOf(nic))] };
    this.plan.operations.push(...updateRow("Port", live, edits, raw));
    const describe = (members: readonly string[], source: Fields): string =>
      [!keepsMembers && listed(members), describeFields(edits, source)].filter(Boolean).join(" ");
    const working = sound.map(({ name }) => name);
    this.plan.changes.push(
      change("switch-port", `${live.bridge}/${live.name}`, describe(working, live.fields), describe(nics, edits)),
    );
  }

  /** Removes a bond that has ended, or the plain port of a NIC that joins one. */
  private remove(live: PortState): void {
    const { state, wanted } = this.input;
    const id = `${live.bridge}/${live.name}`;
    const isTaken = (nic: string): boolean => [...wanted.values()].some((port) => nicsOf(port).includes(nic));
    // A NIC that was on the bridge before we came gets its port back, unless that would be a second way out.
    const hasSuccessor = [...wanted.values()].some((port) => port.bridge === live.bridge && port.isUplink);
    const found = live.interfaces.find((row) => ownershipOf(row) !== "created" && !isTaken(row.name));
    const returning = !hasSuccessor && ownershipOf(state.bridges.get(live.bridge)) === "adopted" ? found : undefined;
    // With nothing to keep, the bond goes like any other port of ours.
    if (!returning && !live.members.some(isTaken)) return;

    this.plan.ports.add(live.name);
    this.plan.operations.push(onBridge(live.bridge, "delete", ["uuid", live.uuid]));
    this.plan.changes.push(change("switch-port", id, isOurBond(live) ? listed(live.members) : "device"));
    if (!returning) return;
    this.insert(live.bridge, returning.name, {}, references([returning]));
    this.plan.changes.push(change("switch-port", `${live.bridge}/${returning.name}`, undefined, "device"));
  }
}

export const planBonds = (input: BondInput): BondPlan => new BondPlanner(input).plan;
