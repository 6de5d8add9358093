import {
  cookieOf,
  type Desired,
  type Feature,
  indexBy,
  isLearnedCookie,
  isOurCookie,
  type ListedFlow,
  type LiveFlow,
  type Node,
  type Port,
  type PortState,
  render,
  type TableNamer,
  tableNamer,
} from "nucleon/internal";
import { wayInOf } from "./front.ts";

/** Maps cookies, ofports, tables and devices to the names of resources. */
export class Legend {
  readonly desired: Desired;
  readonly tableName: TableNamer;
  private readonly owners: Map<string, string>;
  private readonly byNumber: Map<string, PortState>;
  private readonly byDevice = new Map<string, Port>();
  /** The patch ports of br-int that stand for ports, by their guest's device and tag. */
  private readonly byWayIn = new Map<string, PortState>();
  private readonly frontBridges = new Set<string>();
  private readonly insideEnds: Map<string, string | undefined>;

  constructor(
    readonly node: Node,
    features: readonly Feature[],
  ) {
    this.desired = render(features, node);
    this.tableName = tableNamer(features, node);
    this.owners = new Map(this.desired.all("flows").map(({ owner, ownerId = owner }) => [cookieOf(ownerId), owner]));
    this.byNumber = indexBy(node.facts.switch.ports.values(), ({ bridge, ofport }) => `${bridge}/${ofport}`);
    for (const port of node.cloud.ports) for (const device of node.interfacesFor(port)) this.learn(port, device);
    const inside = this.desired.all("link").filter(({ netns }) => netns !== undefined);
    this.insideEnds = new Map(inside.map(({ name, netns }) => [name, netns]));
  }

  private learn(port: Port, device: PortState): void {
    this.byDevice.set(device.name, port);
    const way = device.type === "patch" && wayInOf(this.node, device);
    if (!way) return;
    this.byWayIn.set(`${way.nic.name}/${way.vlan}`, device);
    for (const bridge of way.bridges) this.frontBridges.add(bridge);
    if (!way.vlan) this.byDevice.set(way.nic.name, port);
  }

  /** Whether guests are plugged into the bridge, and patched from there to br-int. */
  isInFront(bridge: string): boolean {
    return this.frontBridges.has(bridge);
  }

  /** The interface of br-int that a guest's device on such a bridge leads to, under a tag or none. */
  patchFor(device: string, vlan: number | undefined): PortState | undefined {
    return this.byWayIn.get(`${device}/${vlan}`);
  }

  /** A flow's owner; null for another program's flow. */
  ownerOf(cookie: string): string | null {
    if (isLearnedCookie(cookie)) return "learned";
    return this.owners.get(cookie) ?? (isOurCookie(cookie) ? "stale" : null);
  }

  deviceAt(bridge: string, ofport: number | string): PortState | undefined {
    return this.byNumber.get(`${bridge}/${ofport}`);
  }

  /** The port of the cloud that a device on the switch stands for. */
  portOf(device: string): Port | undefined {
    return this.byDevice.get(device);
  }

  /** The namespace that a device on the switch leads into. */
  namespaceOf(device: string): string | undefined {
    return this.insideEnds.get(device);
  }

  /** The host behind a tunnel endpoint. */
  hostAt(ip: string): string | undefined {
    return this.node.where("hosts", "local_ip", ip)[0]?.name;
  }

  withPortNames(bridge: string, text: string): string {
    return text.replace(
      /(?<=\bin_port=|\boutput:)\d+\b|(?<=set_field:)\d+(?=->in_port)|(?<=resubmit\()\d+(?=,)/g,
      (ofport) => this.deviceAt(bridge, ofport)?.name ?? ofport,
    );
  }

  list(bridge: string, { cookie, table, match, actions, packets, bytes }: LiveFlow): ListedFlow {
    const [, priority, terms = ""] = /^priority=(\d+),?(.*)$/.exec(match) ?? [];
    return {
      bridge,
      table,
      priority: Number(priority),
      match: this.withPortNames(bridge, terms),
      actions: this.withPortNames(bridge, actions),
      owner: this.ownerOf(cookie),
      packets,
      bytes,
    };
  }
}
