import type { DaemonObject, LeasesObject } from "../daemons/objects.ts";
import { type Index, type Key, RowSet } from "../incremental/row-set.ts";
import type * as ip from "../ip-lib/objects.ts";
import type { ChainObject, IpsetObject } from "../iptables-manager/objects.ts";
import type {
  BridgeObject,
  FlowsObject,
  FrameObject,
  MeterObject,
  NeutronQosObject,
  QueueObject,
  SwitchCallObject,
  SwitchPortObject,
} from "../ovs-lib/objects.ts";
import type { ClaimsObject, ProbeObject } from "../probes/objects.ts";
import { cachedBy } from "../util/collections.ts";
import type { GuestPatchObject, VifObject } from "../vif-lib/objects.ts";
import type { CounterObject } from "./counters.ts";

/** Everything that a feature can describe. */
export type HostObject =
  | BridgeObject
  | SwitchPortObject
  | FlowsObject
  | MeterObject
  | QueueObject
  | NeutronQosObject
  | ip.NeutronTcObject
  | FrameObject
  | SwitchCallObject
  | ip.NamespaceObject
  | ip.VirtualRouterObject
  | ip.LinkObject
  | ip.AddressObject
  | ip.RouteObject
  | ip.RuleObject
  | ip.NeighbourObject
  | ip.SysctlObject
  | ip.ModuleObject
  | ip.HandoverObject
  | ip.ConnectionsObject
  | VifObject
  | GuestPatchObject
  | ChainObject
  | IpsetObject
  | CounterObject
  | ClaimsObject
  | ProbeObject
  | DaemonObject
  | LeasesObject;

export type Kind = HostObject["kind"];
export type ObjectOf<K extends Kind> = Extract<HostObject, { kind: K }>;

export const netnsOf = (object: HostObject): string | undefined => ("netns" in object ? object.netns : undefined);

const byKind = ({ kind }: HostObject): Kind => kind;
const byNamespace = (object: HostObject): string | never[] => netnsOf(object) ?? [];
const byKindOnHost = (object: HostObject): Kind | never[] =>
  object.kind !== "flows" && netnsOf(object) === undefined ? object.kind : [];

/** Finds objects of one kind by a key, for `Desired.where`. Define it once, outside any function. */
export interface ObjectIndex<K extends Kind> {
  kind: K;
  index: Index<HostObject>;
}

export const objectIndex = <K extends Kind>(kind: K, keyOf: Index<ObjectOf<K>>): ObjectIndex<K> => ({
  kind,
  index: (object) => (object.kind === kind ? keyOf(object as ObjectOf<K>) : []),
});

export const SWITCH_PORTS_BY_NAME = objectIndex("switch-port", ({ name }) => name);

const ownersOf = cachedBy(
  (namespaces: readonly ObjectOf<"namespace">[]) => new Map(namespaces.map(({ netns, owner }) => [netns, owner])),
);

/** What the features have described, sorted for the drivers. A list stays the same array while its objects do. */
export class Desired {
  private readonly objects: RowSet<HostObject>;

  constructor(objects: readonly HostObject[] | RowSet<HostObject>) {
    this.objects = objects instanceof RowSet ? objects : new RowSet(() => objects);
  }

  /** The owner of each namespace. */
  get namespaces(): ReadonlyMap<string, string> {
    return ownersOf(this.all("namespace"));
  }

  /** Undefined for a namespace that is not described. */
  ownerOf(netns: string): string | undefined {
    return this.inside(netns, "namespace").at(-1)?.owner;
  }

  hasNamespace(netns: string): boolean {
    return this.ownerOf(netns) !== undefined;
  }

  all<K extends Kind>(kind: K): readonly ObjectOf<K>[] {
    return this.objects.where(byKind, kind) as ObjectOf<K>[];
  }

  where<K extends Kind>({ kind, index }: ObjectIndex<K>, key: Key): readonly ObjectOf<K>[] {
    return this.objects.where(index, key, [byKind, kind]) as ObjectOf<K>[];
  }

  some(test: (object: HostObject) => boolean): boolean {
    return [...this.objects.rows()].some(test);
  }

  contentsOf(netns: string): readonly HostObject[] {
    return this.objects.where(byNamespace, netns);
  }

  /** The objects of a kind, other than flows, in a namespace or on the host. */
  inside<K extends Kind>(netns: string | undefined, kind: K): readonly ObjectOf<K>[] {
    if (netns === undefined) return this.objects.where(byKindOnHost, kind) as ObjectOf<K>[];
    return this.contentsOf(netns).filter((object): object is ObjectOf<K> => object.kind === kind);
  }
}
