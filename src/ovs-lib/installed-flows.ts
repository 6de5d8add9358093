import type { Delta } from "../engine/delta.ts";
import { changedKeys, memo } from "../util/collections.ts";
import {
  addByKey,
  agree,
  type Compilation,
  compileObject,
  type FlowDiff,
  merged,
  type OfportOf,
  type WantedFlow,
} from "./flow-diff.ts";
import type { FlowsObject } from "./objects.ts";
import type { SwitchState } from "./switch-state.ts";

/** The ofports in one state of the switch. That of a missing port also depends on whether it is described. */
export interface Numbering {
  ports: SwitchState["ports"];
  ofportOf: OfportOf;
}

/** A bridge's flows as a daemon has installed them. It turns a change of the description into flow mods, with no dump. */
export class InstalledFlows {
  /** Mods were sent since the switch last confirmed the number of flows. */
  isUnverified = false;
  private readonly compilations = new Map<FlowsObject, Compilation>();
  /** The flows that are described with one table, priority and match, in the order of their objects. */
  private readonly byKey = new Map<string, WantedFlow[]>();
  /** The objects that name each port, and the ofport that they were compiled with. */
  private readonly byPort = new Map<string, { ofport: number | undefined; objects: Set<FlowsObject> }>();
  /** What is on the switch under each key whose flows have changed since. */
  private readonly outdated = new Map<string, WantedFlow | undefined>();

  /** The switch must hold exactly the flows of these objects. */
  constructor(
    private readonly bridge: string,
    objects: readonly FlowsObject[],
    private numbering: Numbering,
    /** The last change that the objects include. */
    private followed: Delta | undefined,
  ) {
    for (const object of objects) addByKey(this.byKey, this.compile(object));
  }

  /** How many flows are described. Once the difference is sent, the switch has as many of ours. */
  get size(): number {
    return this.byKey.size;
  }

  private compile(object: FlowsObject): readonly WantedFlow[] {
    const compilation = compileObject(object, this.numbering.ofportOf);
    this.compilations.set(object, compilation);
    for (const [name, ofport] of compilation.ofports)
      memo(this.byPort, name, () => ({ ofport, objects: new Set() })).objects.add(object);
    return compilation.flows;
  }

  private wanted(key: string): WantedFlow | undefined {
    const flows = this.byKey.get(key);
    return flows && merged(flows);
  }

  private edit(key: string, change: (flows: WantedFlow[]) => WantedFlow[]): void {
    if (!this.outdated.has(key)) this.outdated.set(key, this.wanted(key));
    const flows = change(this.byKey.get(key) ?? []);
    if (flows.length > 0) this.byKey.set(key, flows);
    else this.byKey.delete(key);
  }

  private remove(object: FlowsObject): void {
    const { flows, ofports } = this.compilations.get(object) as Compilation;
    this.compilations.delete(object);
    for (const { key } of flows) this.edit(key, (all) => all.filter((flow) => flow.object !== object));
    for (const name of ofports.keys()) {
      const objects = this.byPort.get(name)?.objects;
      if (objects?.delete(object) && objects.size === 0) this.byPort.delete(name);
    }
  }

  private add(object: FlowsObject, { order }: Delta): void {
    for (const flow of this.compile(object))
      this.edit(flow.key, (all) =>
        all.toSpliced(all.findLastIndex((other) => order(other.object, object) <= 0) + 1, 0, flow),
      );
  }

  /** Takes in the change of the description, once, and that of the ports' numbers. */
  follow(delta: Delta, numbering: Numbering): void {
    const fresh = (objects: readonly FlowsObject[]): FlowsObject[] =>
      delta === this.followed ? [] : objects.filter(({ bridge }) => bridge === this.bridge);
    const [removed, added] = [fresh(delta.removed("flows")), fresh(delta.added("flows"))];
    const suspects = [
      ...changedKeys(this.numbering.ports, numbering.ports),
      ...delta.changed("switch-port").map(({ name }) => name),
    ];
    [this.followed, this.numbering] = [delta, numbering];
    for (const object of removed) this.remove(object);
    const renumbered = new Set<FlowsObject>();
    for (const name of suspects) {
      const users = this.byPort.get(name);
      if (users && users.ofport !== numbering.ofportOf(name))
        for (const object of users.objects) renumbered.add(object);
    }
    for (const object of renumbered) this.remove(object);
    for (const object of [...renumbered, ...added]) this.add(object, delta);
  }

  difference(): FlowDiff {
    const diff: FlowDiff = { add: [], remove: [] };
    for (const [key, installed] of this.outdated) {
      const flow = this.wanted(key);
      if (flow && (flow.pending || !agree(flow, installed))) diff.add.push({ flow, replaces: installed });
      else if (!flow && installed) diff.remove.push(installed);
      else this.outdated.delete(key);
    }
    return diff;
  }

  /** The switch has taken the difference, but for the flows whose ports have no number yet. */
  sent(): void {
    for (const key of this.outdated.keys()) {
      this.isUnverified = true;
      if (this.wanted(key)?.pending) this.outdated.set(key, undefined);
      else this.outdated.delete(key);
    }
  }
}
