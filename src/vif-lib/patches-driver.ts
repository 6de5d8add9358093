// Joins the guests of other bridges to br-int. A patch pair is made in the phase `plug`, so the node is rendered again
// and the features see br-int's end as they see any guest's interface.
import { blamed, oneOf } from "../engine/blame.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { type Change, change } from "../model/change.ts";
import { DEAD_TRUNK, DEAD_VLAN } from "../ovs-lib/objects.ts";
import { TransactionError } from "../ovs-lib/ovs-lib.ts";
import {
  describeFields,
  type Fields,
  insertRow,
  type Operation,
  onBridge,
  ownershipOf,
  updateRow,
} from "../ovs-lib/rows.ts";
import type { BridgeState, PortState } from "../ovs-lib/switch-state.ts";
import { indexBy, same } from "../util/collections.ts";
import { type GuestPatchObject, innerNameOf, isGuestPatch, patchNames, peerNameOf } from "./objects.ts";

/** One port of a pair. */
interface End {
  bridge: string;
  name: string;
  port: Fields;
  iface: Fields;
  /** What its Port row starts with, and the features then change. */
  initial?: Fields;
}

const SHUT: Fields = { tag: DEAD_VLAN, ...DEAD_TRUNK };

function endsOf({ role, portId, mac, bridge, frontBridge, vlan }: GuestPatchObject): End[] {
  const { inner, outer } = patchNames(role, portId);
  const towards = (peer: string): Fields => ({
    type: "patch",
    "options:peer": peer,
    "external_ids:iface-id": portId,
    ...(mac && { "external_ids:attached-mac": mac }),
  });
  const access = vlan === undefined ? {} : { tag: vlan, vlan_mode: "access" };
  return [
    { bridge, name: inner, port: {}, iface: towards(outer), initial: SHUT },
    { bridge: frontBridge, name: outer, port: access, iface: towards(inner) },
  ];
}

const differing = (wanted: Fields, live: Fields): Fields =>
  Object.fromEntries(Object.entries(wanted).filter(([field, value]) => !same(value, live[field])));

type Subject = GuestPatchObject | PortState | BridgeState;

class PatchPlan {
  private readonly ports: ReadonlyMap<string, PortState>;
  private readonly changes: Change[] = [];
  /** The operations for each pair or bridge, which go into one transaction. */
  private readonly groups = new Map<Subject, Operation[]>();
  private rowCount = 0;

  constructor(private readonly context: PlanContext) {
    this.ports = context.facts.switch.ports;
  }

  async plan(): Promise<Step[]> {
    const { desired, facts, host } = this.context;
    const wanted = indexBy(desired.all("guest-patch"), ({ role, portId }) => patchNames(role, portId).inner);
    for (const live of this.ports.values()) if (this.isOurs(live) && !wanted.has(live.name)) this.planRemoval(live);
    for (const [name, patches] of Map.groupBy(wanted.values(), ({ frontBridge }) => frontBridge))
      this.planFlooding(facts.switch.bridges.get(name), patches);
    // A new bridge comes first. The read-back then plans again.
    for (const patch of wanted.values()) if (facts.switch.bridges.has(patch.bridge)) this.planPair(patch);
    if (this.changes.length === 0) return [];
    await host.ovs.requireRunning();
    return [this.step()];
  }

  /** As in Neutron, a pair is known by its names. So those of its agent are adopted, and removed once they are stale. */
  private isOurs(live: PortState): boolean {
    const { desired, facts } = this.context;
    if (!isGuestPatch(live) || live.name !== innerNameOf(live.name)) return false;
    return (
      ownershipOf(facts.switch.bridges.get(live.bridge)) !== undefined ||
      desired.all("bridge").some(({ name, switchesItself }) => name === live.bridge && !switchesItself)
    );
  }

  private remove({ bridge, name, uuid }: PortState): Operation {
    this.changes.push(change("switch-port", `${bridge}/${name}`, "patch"));
    return onBridge(bridge, "delete", ["uuid", uuid]);
  }

  private planRemoval(inner: PortState): void {
    const outer = this.ports.get(peerNameOf(inner));
    const ends = outer && isGuestPatch(outer) ? [inner, outer] : [inner];
    this.groups.set(
      inner,
      ends.map((end) => this.remove(end)),
    );
  }

  private insert({ bridge, name, port, iface, initial }: End): Operation[] {
    const [portRow, ifaceRow] = [`row${this.rowCount++}`, `row${this.rowCount++}`];
    const fields = { ...port, ...iface };
    this.changes.push(change("switch-port", `${bridge}/${name}`, undefined, describeFields(fields, fields)));
    return [
      insertRow("Interface", ifaceRow, { name, ...iface }),
      insertRow("Port", portRow, { name, ...initial, ...port }, { interfaces: ["named-uuid", ifaceRow] }),
      onBridge(bridge, "insert", ["named-uuid", portRow]),
    ];
  }

  private update(end: End, live: PortState): Operation[] {
    const [port, iface] = [differing(end.port, live.fields), differing(end.iface, live.interface.fields)];
    const [edits, before] = [
      { ...port, ...iface },
      { ...live.interface.fields, ...live.fields },
    ];
    if (Object.keys(edits).length === 0) return [];
    const id = `${end.bridge}/${end.name}`;
    this.changes.push(change("switch-port", id, describeFields(edits, before), describeFields(edits, edits)));
    return [...updateRow("Port", live, port), ...updateRow("Interface", live.interface, iface)];
  }

  private planPair(patch: GuestPatchObject): void {
    const operations = endsOf(patch).flatMap((end) => {
      const live = this.ports.get(end.name);
      // Another program's device of that name stays, and OVSDB refuses ours.
      if (!live || !isGuestPatch(live)) return this.insert(end);
      const stays = live.bridge === end.bridge && live.portId === patch.portId;
      return stays ? this.update(end, live) : [this.remove(live), ...this.insert(end)];
    });
    if (operations.length > 0) this.groups.set(patch, operations);
  }

  private planFlooding(live: BridgeState | undefined, patches: readonly GuestPatchObject[]): void {
    // In the order in which a row's sets are read.
    const vlans = patches.flatMap(({ floods, vlan }) => (floods && vlan !== undefined ? vlan : [])).sort();
    const edits = { flood_vlans: vlans.length > 0 ? vlans : undefined };
    if (!live || same(edits.flood_vlans, live.fields.flood_vlans)) return;
    this.changes.push(change("bridge", live.name, describeFields(edits, live.fields), describeFields(edits, edits)));
    this.groups.set(live, updateRow("Bridge", live, edits));
  }

  private step(): Step {
    const { host, delta, replugged } = this.context;
    const { changes, groups } = this;
    const describing = (keys: Subject[]) => oneOf(keys.filter((key) => "kind" in key));
    // What this run has tried already is left to the read-back, which gives up where a new rendering would not.
    const fresh = changes
      .flatMap(({ action, id }) => (action === "update" ? [] : `${action} ${id}`))
      .filter((key) => !replugged.has(key));
    return {
      phase: fresh.length > 0 ? "plug" : "detach",
      isPrelude: fresh.length > 0 && delta !== undefined,
      changes,
      askedBy: describing([...groups.keys()]),
      run: async () => {
        for (const key of fresh) replugged.set(key, undefined);
        await host.ovs.transact([...groups.values()]).catch((error: unknown) => {
          throw error instanceof TransactionError ? blamed(error, describing([...groups.keys()])) : error;
        });
      },
    };
  }
}

export async function planGuestPatches(context: PlanContext): Promise<Step[]> {
  const { delta, facts } = context;
  const isUntouched =
    delta && !delta.touches("guest-patch", "bridge") && !delta.hostChanges(facts).ports.some(innerNameOf);
  return isUntouched ? [] : new PatchPlan(context).plan();
}
