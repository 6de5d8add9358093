import {
  differenceOf,
  field as f,
  type Node,
  ownershipOf,
  type PortState,
  patchNames,
  RowList,
  WatchedMap,
} from "nucleon/internal";

export const portIdOf = ({ portId }: PortState): string | undefined => portId && f.id.safeParse(portId).data;

const byPortId = (device: PortState): string | string[] => portIdOf(device) ?? [];

/** A subport's patch port counts for nothing: its trunk says whether the port is here. */
const isPlugged = (device: PortState, id: string): boolean =>
  ownershipOf(device) !== "created" && device.name !== patchNames("subport", id).inner;

/** Follows the switch's interfaces that name a port, from pass to pass. */
export class Devices {
  /** By port, the UUID of the interface that someone else has plugged into br-int. */
  readonly plugged = new WatchedMap<string>();
  private readonly rows = new RowList<PortState>();
  private byName: ReadonlyMap<string, PortState> | undefined;
  private list: readonly PortState[] = [];
  private bridge: string | undefined;

  of(portId: string): readonly PortState[] {
    return this.rows.where(byPortId, portId);
  }

  /** Returns the ports whose interfaces have changed, and those of them that are newly plugged in. */
  follow({ facts, integrationBridge }: Node): { changed: Set<string>; arrived: string[] } {
    const before = this.list;
    if (facts.switch.ports !== this.byName) this.list = [...facts.switch.ports.values()];
    const { removed, added } =
      integrationBridge === this.bridge ? differenceOf(before, this.list) : { removed: before, added: this.list };
    [this.byName, this.bridge] = [facts.switch.ports, integrationBridge];
    this.rows.follow(this.list);
    const changed = new Set([...removed, ...added].flatMap(byPortId));
    const arrived: string[] = [];
    for (const id of changed) {
      const device = this.of(id).findLast((one) => one.bridge === integrationBridge && isPlugged(one, id));
      if (device && !this.plugged.has(id)) arrived.push(id);
      if (device) this.plugged.set(id, device.uuid);
      else this.plugged.delete(id);
    }
    return { changed, arrived };
  }
}
