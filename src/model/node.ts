import { hostname } from "node:os";
import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import type { Option } from "../config/option.ts";
import type { Facts } from "../engine/facts.ts";
import type { Problems } from "../errors.ts";
import { derived } from "../incremental/derived.ts";
import { type Index, type Key, RowSet } from "../incremental/row-set.ts";
import { DEAD_VLAN } from "../ovs-lib/objects.ts";
import type { PortState } from "../ovs-lib/switch-state.ts";
import { isGuestPatch, peerNameOf, TRUNK_BRIDGE_PREFIX } from "../vif-lib/objects.ts";
import { Allocator } from "./allocator.ts";
import { type Path, storedLocator } from "./drafts.ts";
import { Hook, type HookHandler } from "./hook.ts";
import { isUnderNeutron, type Model } from "./model.ts";
import { Placement } from "./placement.ts";
import type { Resolution } from "./resolve/index.ts";
import type { Cloud, Collection, Network, Port, Resource, Router } from "./resources.ts";

/** Whether a distributed router without a gateway must run on its `l3` host all the same. */
export const l3HostHook = new Hook<[Router], boolean>();

/** The local VLANs that a network may get. Without an answer, any. */
export const localVlanHook = new Hook<[Network], { min: number; max: number } | undefined>();

/** The bridge of its own, in front of br-int, that a port's NIC belongs on. It is asked with the port's id. */
export const ownBridgeHook = new Hook<[string], string | undefined>();

export const hostNameOf = (config: Config): string => config.get(opt.host) ?? hostname();

export interface NodeContext {
  config: Config;
  facts: Facts;
  problems: Problems;
  hooks: readonly HookHandler[];
  /** Where daemons keep their files. */
  statePath: string;
  /** The state folder, for a daemon that reads it. */
  stateDir: string;
  /** This run stands for an agent's start: `br setup`, `apply`, or a daemon's first pass. */
  starting?: boolean;
  /** Whether a NIC's addresses live on its bridge, or move there in this run. */
  handsOver?: (device: string) => boolean;
  /** Absent on a way back, which nothing may refuse. */
  advance?: Advance;
  locate?: Resolution["locate"];
}

/** How a run comes to its model. */
export interface Advance {
  /** The stored cloud. */
  from: Cloud;
  /** False for a repair or a retry. */
  isEdit: boolean;
  /** In a run that reads a file: the ports and floating IPs whose addresses this node has worked out by itself. */
  derived?: ReadonlySet<string>;
}

/** Ids are stored in lower case, and a hypervisor may give one in upper case. */
const byIfaceId = ({ portId }: PortState): string[] => (portId === undefined ? [] : [portId.toLowerCase()]);
const byBridge = ({ bridge }: PortState): string => bridge;
const byNetworkMark = ({ fields }: PortState): string[] => [fields["other_config:net_uuid"] ?? []].flat().map(String);

const localVlan = derived((node: Node, network: Network): number => {
  const tagsOf = (devices: Iterable<PortState>): number[] =>
    [...devices].flatMap(({ bridge, tag = DEAD_VLAN }) =>
      bridge === node.integrationBridge && tag !== DEAD_VLAN ? tag : [],
    );
  const range = localVlanHook.ask(node, network).find(Boolean) ?? { min: 1, max: DEAD_VLAN - 1 };
  const vlan = node.allocator.number(
    { name: "local-vlan", ...range, taken: () => tagsOf(node.facts.switch.ports.values()) },
    network.id,
    () => tagsOf(node.devices(byNetworkMark, network.id))[0],
  );
  if (vlan === undefined)
    node.refuse(
      "networks",
      network,
      [],
      `no local VLAN from ${range.min} to ${range.max} is free on this node`,
      "Spread the networks over more nodes.",
    );
  return vlan ?? DEAD_VLAN;
});

/** All that a renderer sees: the model, the options, and a few facts of the host. */
export class Node extends Placement {
  readonly config: Config;
  readonly integrationBridge: string;
  readonly #context: NodeContext;
  readonly #devices = new RowSet<PortState>(() => this.#context.facts.switch.ports.values());

  constructor(
    model: Model,
    context: NodeContext,
    readonly allocator = new Allocator(model.allocations),
  ) {
    super(model, hostNameOf(context.config));
    this.#context = context;
    this.config = context.config;
    this.integrationBridge = this.option(opt.integrationBridge);
  }

  get context(): NodeContext {
    return this.#context;
  }

  get facts(): Facts {
    return this.context.facts;
  }

  /** The ports of all bridges that an index has under this key. */
  devices(index: Index<PortState>, key: Key): readonly PortState[] {
    return this.#devices.where(index, key);
  }

  option<T>(option: Option<T>): T {
    return this.config.get(option);
  }

  /** Reports a resource that this node cannot carry out. The renderer then leaves it out, and goes on. */
  refuse(collection: Collection, resource: Resource, path: Path, message: string, hint: string): void {
    const { problems, locate = storedLocator } = this.context;
    problems.add(() => locate(collection, resource)(path), message, hint);
  }

  refuseOption(option: Option, message: string, hint: string): void {
    this.context.problems.add(this.config.where(option), message, hint);
  }

  warn(message: string): void {
    this.context.problems.warn(message);
  }

  override needsL3Host(router: Router): boolean {
    return super.needsL3Host(router) || l3HostHook.ask(this, router).includes(true);
  }

  /** Whether neutron-server drives the node. It then uses Neutron's defaults where nucleon's differ. */
  get underNeutron(): boolean {
    return isUnderNeutron(this.model);
  }

  get datapathType(): string {
    const found = this.facts.switch.bridges.get(this.integrationBridge)?.fields.datapath_type;
    return this.option(opt.datapathType) ?? String(found ?? "system");
  }

  /** The interfaces on br-int that stand for a port, by its id or its name. */
  interfacesFor(port: Port): PortState[] {
    return this.#naming(port, ({ bridge }) => bridge === this.integrationBridge);
  }

  /** The interfaces that were plugged for a port: into br-int, or into a bridge in front of it. */
  nicsFor(port: Port): PortState[] {
    return this.#naming(port, (device) => this.takesGuests(device.bridge) && !isGuestPatch(device));
  }

  /** The interfaces by which a port is in use here: its NICs, or a subport's patch port. */
  devicesOf(port: Port): PortState[] {
    const nics = this.nicsFor(port);
    return nics.length > 0 ? nics : this.interfacesFor(port);
  }

  /** The guest's own device behind an interface of br-int. That is the interface itself, unless it is a patch port. */
  nicBehind(device: PortState): PortState | undefined {
    if (device.type !== "patch") return device;
    const peer = this.facts.switch.ports.get(peerNameOf(device));
    if (!peer) return undefined;
    const port = peer.bridge === this.option(opt.policyBridge) && this.lookup("ports", device.portId);
    // os-vif's per-port bridge is one more step, and its tap has no iface-id.
    const nics = (port ? this.nicsFor(port) : this.devices(byBridge, peer.bridge)).filter(
      (one) =>
        one.bridge === peer.bridge &&
        (isGuestPatch(peer) ? one.portId && !isGuestPatch(one) : one.type !== "patch" && one.name !== one.bridge),
    );
    const nic = nics.find(({ ofport }) => ofport) ?? nics[0];
    return nic && this.nicBehind(nic);
  }

  /** Whether a hypervisor may plug guests into the bridge. */
  takesGuests(bridge: string): boolean {
    return (
      [this.integrationBridge, this.option(opt.policyBridge)].includes(bridge) || bridge.startsWith(TRUNK_BRIDGE_PREFIX)
    );
  }

  /** The bridge that a port's NIC belongs on. */
  bridgeFor(portId: string): string {
    return ownBridgeHook.ask(this, portId).find(Boolean) ?? this.option(opt.policyBridge) ?? this.integrationBridge;
  }

  #naming(port: Port, counts: (device: PortState) => boolean): PortState[] {
    const giving = (ifaceId: string): PortState[] => this.devices(byIfaceId, ifaceId.toLowerCase()).filter(counts);
    // Never by name under a server, where a tenant could name a port after another's id.
    if (this.model.serverDriven || port.name === "" || port.name === port.id) return giving(port.id);
    const named = giving(port.name).filter(({ portId }) => portId === port.name);
    const isMeant =
      named.length > 0 &&
      !this.lookup("ports", port.name.toLowerCase()) &&
      this.where("ports", "name", port.name).length === 1;
    return [...giving(port.id), ...(isMeant ? named : [])];
  }

  /** The tag that stands for a network on this node's bridges. One that its ports already carry is kept. */
  localVlan(network: Network): number {
    return localVlan(this, network);
  }
}
