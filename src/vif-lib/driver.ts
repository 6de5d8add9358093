// A VIF comes in two stages. In the phase `plug` it gets its links and its port on the switch, and the node is rendered
// again. The features now see a guest and wire it, and only then, in the phase `carrier`, does its link come up.
//
// The workload can change its own end, or vanish, at any moment. That is a warning, and never fails the node's run,
// unless the run is about this very port.

import { addressOf, familyOf } from "../addresses/ip.ts";
import { eventually } from "../daemons/processes.ts";
import { objectsToCompare, recordIndex, releasedKeys, waitingKeys } from "../engine/compared.ts";
import { objectIndex } from "../engine/objects.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { messageOf, NucleonError } from "../errors.ts";
import { initialState } from "../ip-lib/plan-links.ts";
import type { LinkState, NetState } from "../ip-lib/state.ts";
import { type Change, change } from "../model/change.ts";
import { fingerprint, quote } from "../util/text.ts";
import { type Configured, planGuest, withinReach } from "./guest.ts";
import {
  firstFreeName,
  type GuestNamespace,
  INTERFACE_NAME,
  namespaceOf,
  OWN_NAMESPACE,
  peerOf,
} from "./namespaces.ts";
import { describeWorkload, isAttached, type VifObject, vifNames, type Workload } from "./objects.ts";
import {
  addPorts,
  type Creation,
  creationChanges,
  makeLinks,
  type Removal,
  removalChanges,
  switchDeviceOf,
  unplug,
} from "./plug.ts";

const CARRIER_WAIT_MS = 10_000;
const ANNOUNCEMENTS = 3;

/** That a port's links are ours, and how they were left. */
interface VifRecord extends Configured {
  /** What the tap or veth was made as. */
  form: string;
  /** The fingerprint of the last settings that the workload's end was given. */
  applied?: string;
}

type Inside = GuestNamespace & { state: NetState };

const formOf = ({ workload }: VifObject): string => (workload.type === "tap" ? JSON.stringify(workload) : "veth");

const placeOf = (workload: Workload): string => JSON.stringify(workload);

const BY_PORT = recordIndex("vif", ({ portId }) => portId);
const BY_DEVICE = objectIndex("vif", ({ portId }) => Object.values(vifNames(portId)));
const BY_NAMESPACE = objectIndex("vif", ({ workload }) => (workload.type === "tap" ? [] : placeOf(workload)));

/** The ports whose devices have changed, and those that share a namespace with one that has come or gone. */
function disturbedPorts({ desired, delta, facts }: PlanContext): string[] {
  if (!delta || desired.all("vif").length === 0) return [];
  const { links, ports } = delta.hostChanges(facts);
  return [
    ...[...links, ...ports].flatMap((name) => desired.where(BY_DEVICE, name)),
    ...delta.changed("vif").flatMap(({ workload }) => desired.where(BY_NAMESPACE, placeOf(workload))),
  ].map(({ portId }) => portId);
}

class VifPlan {
  private readonly records: Record<string, VifRecord>;
  private readonly links: ReadonlyMap<string, LinkState>;
  /** Each namespace as the steps so far will leave it, by inode. */
  private readonly states = new Map<string, NetState>();
  /** The ports that are not as they should be yet, such as those whose workloads have gone. */
  private readonly waiting: Set<string>;
  private readonly removals = new Map<string, Removal>();
  private readonly creations: Creation[] = [];
  private readonly steps: Step[] = [];

  constructor(private readonly context: PlanContext) {
    this.records = context.ledger.section("vifs");
    this.links = context.facts.host.links;
    this.waiting = waitingKeys(context, "vif");
  }

  async plan(): Promise<Step[]> {
    const { context, waiting } = this;
    const { host, replugged, warn } = context;
    const vifs = objectsToCompare(context, BY_PORT, [...waiting, ...disturbedPorts(context)]);
    for (const id of releasedKeys(context, BY_PORT, this.records)) this.planRemoval(id);
    waiting.clear();
    for (const vif of vifs) {
      waiting.add(vif.portId);
      const failure = replugged.get(vif.portId);
      if (failure) warn(failure);
      else await this.planVif(vif).catch((error: unknown) => this.fail(vif, error));
    }
    if (this.removals.size === 0) return this.steps;
    await host.ovs.requireRunning();
    return [this.plugStep(), ...this.steps];
  }

  private isAskedFor({ owner }: VifObject): boolean {
    return this.context.scope.owners.has(owner);
  }

  private fail(vif: VifObject, error: unknown): void {
    if (this.isAskedFor(vif)) throw error;
    const warning = `${vif.owner} is not attached to ${describeWorkload(vif.workload)}: ${messageOf(error)}`;
    this.context.replugged.set(vif.portId, warning);
    this.context.warn(warning);
  }

  private found(portId: string): Removal {
    const names = Object.values(vifNames(portId));
    return {
      links: names.filter((name) => this.links.has(name)),
      rows: names.flatMap((name) => this.context.facts.switch.ports.get(name) ?? []),
    };
  }

  private planRemoval(portId: string): void {
    if (this.context.replugged.has(portId)) return;
    const found = this.found(portId);
    // An interface without our mark is another program's, which has plugged the port since.
    this.removals.set(portId, found.rows.every(isAttached) ? found : { links: [], rows: [] });
  }

  private async enter(vif: VifObject): Promise<Inside | undefined> {
    const { host } = this.context;
    const namespace = await namespaceOf(host, vif.workload);
    if (!namespace) return undefined;
    if (namespace.inode === (await host.ip.inodeOf(OWN_NAMESPACE))) throw new Error("that is the node's own namespace");
    const state = this.states.get(namespace.inode) ?? (await host.ip.read(namespace.netns));
    this.states.set(namespace.inode, state);
    return { ...namespace, state };
  }

  /** It covers the other ports of the namespace, since one that goes may leave the default route to this one. */
  private printOf({ workload, guest, softwareChecksums, isWired }: VifObject, tap: LinkState | undefined): string {
    const sharing =
      workload.type === "tap"
        ? undefined
        : this.context.desired.where(BY_NAMESPACE, placeOf(workload)).map(({ portId }) => portId);
    return fingerprint([workload, guest, softwareChecksums, isWired, tap?.index, sharing]);
  }

  private isPlugged(vif: VifObject): boolean {
    const { tap, qbr, qvb } = vifNames(vif.portId);
    const { links, rows } = this.found(vif.portId);
    const [row] = rows;
    const isOnSwitch = row?.name === switchDeviceOf(vif) && row.bridge === vif.bridge && row.portId === vif.portId;
    const isLaidOut = vif.hybrid
      ? links.length === 4 && [tap, qvb].every((name) => this.links.get(name)?.master === qbr)
      : links.length === 1;
    return isOnSwitch && rows.length === 1 && row.ofport !== undefined && isLaidOut;
  }

  private async planVif(vif: VifObject): Promise<void> {
    const { scope, facts, replugged, warn } = this.context;
    const { portId, workload, ifname } = vif;
    const tap = this.links.get(vifNames(portId).tap);
    const found = this.found(portId);
    const record = this.records[portId];
    const isOurs = found.rows.length > 0 ? found.rows.every(isAttached) : record || found.links.length === 0;
    if (!isOurs)
      throw new NucleonError(
        "in-use",
        `another program has made ${found.links[0] ?? found.rows[0]?.name}`,
        "Unplug that guest, or remove the device.",
      );
    const isDue =
      scope.everything ||
      this.isAskedFor(vif) ||
      record?.applied !== this.printOf(vif, tap) ||
      (vif.isWired && !tap?.up);
    const inside = isDue ? await this.enter(vif) : undefined;
    const peer = inside && peerOf(tap, inside.state);
    const isRenamed = this.isAskedFor(vif) && ifname !== undefined && peer?.name !== ifname;
    // A veth whose namespace cannot be found any more stays: other processes still run in there.
    const keepsTap =
      tap?.type === (workload.type === "tap" ? "tun" : "veth") &&
      (record?.form ?? formOf(vif)) === formOf(vif) &&
      (!inside || (peer !== undefined && !isRenamed));
    if (!keepsTap && workload.type !== "tap" && !inside) {
      if (record) this.planRemoval(portId);
      warn(`${vif.owner} is attached to ${describeWorkload(workload)}, which has gone; attach it anew, or detach it`);
      return;
    }
    // A new bridge comes first. The read-back then plans again.
    if (!facts.switch.bridges.has(vif.bridge)) return;
    if (keepsTap && this.isPlugged(vif)) {
      this.records[portId] ??= { form: formOf(vif), cidrs: [], routes: [] };
      const planned = this.steps.length;
      await this.planCarrier(vif, tap, inside, peer);
      if (this.steps.length === planned) this.waiting.delete(portId);
      return;
    }
    if (replugged.has(portId)) throw new Error(`${switchDeviceOf(vif)} does not stay on ${vif.bridge}`);
    const end = keepsTap || !inside ? undefined : this.newEnd(vif, inside, peer);
    // A tap's form changes only once the old one is gone, so that a run that is killed leaves it to the next.
    this.records[portId] ??= { form: formOf(vif), cidrs: [], routes: [] };
    this.removals.set(portId, { ...found, links: found.links.filter((name) => !keepsTap || name !== tap.name) });
    this.creations.push({ vif, keepsTap, peer: end && inside && { netns: inside.netns, name: end.name } });
    // Only for --check: a real run plans this again once the links are there.
    if (end && this.context.checking) await this.planCarrier(vif, undefined, inside, end);
  }

  /** Names the workload's end of a new veth, which takes the place of `old`. */
  private newEnd({ ifname, guest }: VifObject, { state }: Inside, old: LinkState | undefined): LinkState {
    if (old) state.links.delete(old.name);
    const name = ifname ?? firstFreeName(state);
    if (state.links.has(name))
      throw new NucleonError("in-use", `the namespace already has an interface ${name}`, "Give another --ifname.");
    const end = initialState({ kind: "link", type: "veth", name, mac: guest?.mac, mtu: guest?.mtu });
    state.links.set(name, end);
    return end;
  }

  private plugStep(): Step {
    const { host, replugged } = this.context;
    const { removals, creations, records } = this;
    const changes = [...[...removals.values()].flatMap(removalChanges), ...creations.flatMap(creationChanges)];
    return {
      phase: "plug",
      changes,
      needs: ["ip"],
      run: async () => {
        const idle = creations.flatMap(({ vif, keepsTap }) => (keepsTap ? vifNames(vif.portId).tap : []));
        await unplug(host, [...removals.values()], idle);
        const made: VifObject[] = [];
        for (const id of removals.keys()) {
          replugged.set(id, undefined);
          if (!creations.some(({ vif }) => vif.portId === id)) delete records[id];
        }
        for (const creation of creations) {
          const { vif, keepsTap } = creation;
          if (!keepsTap) records[vif.portId] = { form: formOf(vif), cidrs: [], routes: [] };
          await makeLinks(host, creation).then(
            () => made.push(vif),
            (error: unknown) => this.fail(vif, error),
          );
        }
        for (const [vif, error] of await addPorts(host, made)) this.fail(vif, error);
      },
    };
  }

  private hostStep(phase: Step["phase"], vif: VifObject, changes: Change[], work: () => Promise<void>): void {
    this.steps.push({ phase, changes, needs: ["ip"], run: () => work().catch((error) => this.fail(vif, error)) });
  }

  /** Sets both ends of a VIF that is plugged, and raises or lowers its link. */
  private async planCarrier(vif: VifObject, tap?: LinkState, inside?: Inside, end?: LinkState): Promise<void> {
    const { ip } = this.context.host;
    const { guest, isWired } = vif;
    const { qbr, ...names } = vifNames(vif.portId);
    const record = this.records[vif.portId] as VifRecord;
    if (tap?.up && !isWired)
      this.hostStep("detach", vif, [change("link", tap.name, "up", "down")], () =>
        ip.batch(undefined, [`link set dev ${tap.name} down`]),
      );
    if (!guest) return;

    const changes: Change[] = [];
    const commands: string[] = [];
    for (const link of [...Object.values(names), qbr].flatMap((name) => (tap && this.links.get(name)) ?? [])) {
      const mtu = link.mtu === guest.mtu || link.name === qbr ? [] : [[`mtu ${link.mtu}`, `mtu ${guest.mtu}`]];
      const settings = [...mtu, ...(link.up || (link === tap && !isWired) ? [] : [["down", "up"]])];
      const [before, after] = [0, 1].map((side) => settings.map((pair) => pair[side]).join(" "));
      if (!after) continue;
      changes.push(change("link", link.name, before, after));
      commands.push(`link set dev ${link.name} ${after}`);
    }
    const configure = inside && end && (await this.planEnd(vif, inside, end, changes));
    const applied = this.printOf(vif, tap);
    if (changes.length === 0 && record.applied === applied) return;
    this.hostStep("carrier", vif, changes, async () => {
      await ip.batch(undefined, commands);
      await configure?.();
      record.applied = applied;
      if (inside && end && isWired && !(tap?.up && end.up && end.mac === guest.mac))
        await this.announce(vif, inside.netns, end.name);
    });
  }

  /** Adds the changes to the workload's end, and returns the work. */
  private async planEnd(vif: VifObject, { netns, state }: Inside, end: LinkState, changes: Change[]) {
    const { ip } = this.context.host;
    const record = this.records[vif.portId] as VifRecord;
    // The workload may have given it any name, and the name becomes a word of `ip -batch`.
    if (!INTERFACE_NAME.test(end.name)) throw new Error(`its interface has been renamed to ${quote(end.name)}`);
    const guest = await withinReach(ip, netns, end.name, vif.guest as NonNullable<VifObject["guest"]>);
    const label = vif.workload.type === "process" ? `pid ${vif.workload.pid}` : netns;
    const plan = planGuest(label, end, state, guest, record);
    const offloads = vif.softwareChecksums && end.index > 0 && (await ip.offloadsChecksums(netns, end.name));
    state.routes.push(...plan.routes);
    changes.push(...plan.changes);
    if (offloads && end.up)
      changes.push(change("link", `${label}/${end.name}`, "tx checksum offload on", "tx checksum offload off"));
    return async (): Promise<void> => {
      await ip.writeSysctls(netns, plan.settings);
      if (offloads) await ip.stopChecksumOffload(netns, end.name);
      await ip.batch(netns, plan.commands);
      Object.assign(record, { cidrs: guest.cidrs, routes: guest.routes });
    };
  }

  /** Waits until frames pass, which the kernel may put off for a second. It then tells the network where the MAC is now. */
  private async announce({ portId, guest }: VifObject, netns: string, device: string): Promise<void> {
    const { ip } = this.context.host;
    const { tap } = vifNames(portId);
    const runs = async (where: string | undefined, name: string): Promise<boolean> =>
      (await ip.read(where, "addresses")).links.get(name)?.running ?? false;
    if (!(await eventually(async () => (await runs(undefined, tap)) && runs(netns, device), CARRIER_WAIT_MS)))
      throw new NucleonError("host-failed", `${tap} gets no carrier`);
    const addresses = (guest?.cidrs ?? []).filter((cidr) => familyOf(cidr) === 4).map(addressOf);
    ip.announce(new Map([[netns, addresses.map((address) => ({ device, ip: address, rounds: ANNOUNCEMENTS }))]]));
  }
}

export const planVifs = (context: PlanContext): Promise<Step[]> => new VifPlan(context).plan();
