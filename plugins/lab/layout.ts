import {
  anyAddress,
  asSegment,
  type Cloud,
  CloudIndex,
  contains,
  familyOf,
  isGuestPort,
  networkOf,
  opt,
  type Port,
  type Problems,
  prefixOf,
  quote,
  type SegmentFields,
  unique,
} from "nucleon/internal";
import { firewallDriverOf } from "../firewall/index.ts";
import { trunkBridgeOf, trunkOn } from "../trunk/index.ts";
import type { LabInput } from "./input.ts";
import {
  bareMachine,
  FABRIC,
  GUEST_DEVICE,
  type GuestPort,
  isLabName,
  MANAGEMENT_DEVICE,
  type Machine,
  NAME_RULE,
  OUTSIDE,
  tapOf,
  UNDERLAY_BRIDGE,
} from "./machine.ts";

export interface LayoutOptions {
  /** Plain hosts on the management network. */
  extraHosts: readonly string[];
  /** Guests get their addresses from the file, without asking DHCP. */
  static: boolean;
  /** Guests start in their nodes. */
  plugged: boolean;
}

const DEFAULT_PHYSNET = "physnet1";
const DEFAULT_UPLINK = "eth-ex";
const DEFAULT_OUTSIDE_ADDRESS = "203.0.113.1/24";
/** The first of these that holds no tunnel endpoint is the management network. */
const MANAGEMENT_PREFIXES = ["192.0.2", "198.18.0", "100.127.0"];
const FIRST_NODE = 11;
const FIRST_EXTRA_HOST = 101;
const MAX_HOSTS = FIRST_EXTRA_HOST - FIRST_NODE;
/** Extra MTU on the links, for VLAN tags and tunnel headers. */
const HEADROOM = 100;

/** Lays out the machines and cables that a cloud file needs. It touches nothing. */
class LabLayout {
  private readonly index: CloudIndex;
  private readonly physnets: string[];
  private readonly endpoints: string[];
  private readonly management: string;
  private readonly mtu: number;
  private cableCount = 0;

  constructor(
    private readonly labInput: LabInput,
    private readonly layoutOptions: LayoutOptions,
  ) {
    const { cloud, nodes } = labInput;
    this.index = new CloudIndex(cloud);
    const physnets = unique([
      ...physnetsOf(cloud),
      ...nodes.flatMap(({ config }) => [...config.get(opt.bridgeMappings).keys()]),
    ]);
    this.physnets = physnets.length > 0 ? physnets : [DEFAULT_PHYSNET];
    this.endpoints = nodes.map(({ config }, at) => config.get(opt.localIp) ?? `198.51.100.${FIRST_NODE + at}`);
    const isFree = (prefix: string): boolean => !this.endpoints.some((ip) => contains(`${prefix}.0/24`, ip));
    this.management = MANAGEMENT_PREFIXES.find(isFree) ?? "100.127.255";
    const largest = Math.max(...nodes.map(({ config }) => config.get(opt.physnetMtu)));
    this.mtu = Math.min(65535, largest + HEADROOM);
  }

  private cable(machine: Machine, device: string, to: string, silent = false, lag?: string): void {
    const far = `${machine.name.slice(0, 9)}-${++this.cableCount}`;
    machine.cables.push({ device, switch: to, far, mtu: this.mtu, silent, lag });
  }

  private switchOf(physnet: string | undefined): string {
    return `provider${Math.max(0, this.physnets.indexOf(physnet ?? ""))}`;
  }

  private managed(name: string, kind: Machine["kind"], number: number): Machine {
    const machine = bareMachine(name, kind);
    this.cable(machine, MANAGEMENT_DEVICE, "management");
    machine.addresses.push({ device: MANAGEMENT_DEVICE, cidr: `${this.management}.${number}/24` });
    return machine;
  }

  private node({ name, config }: LabInput["nodes"][number], at: number): Machine {
    const node = this.managed(name, "node", FIRST_NODE + at);
    // Put the tunnel endpoint on an OVS bridge, which the userspace datapath needs. The kernel's gets the same layout,
    // so that a lab looks alike on both.
    this.cable(node, "eth-ul", "underlay", true);
    node.bridges.push({ name: config.get(opt.integrationBridge), secure: true });
    node.bridges.push({ name: UNDERLAY_BRIDGE, uplink: "eth-ul" });
    node.policyBridge = config.get(opt.policyBridge);
    if (node.policyBridge) node.bridges.push({ name: node.policyBridge, secure: true });
    if (firewallDriverOf(config) === "iptables_hybrid") node.hybrid = true;
    const endpoint = this.endpoints[at] as string;
    // Widen the prefix to cover every endpoint, since the underlay has no router.
    const peers = this.endpoints.filter((peer) => familyOf(peer) === familyOf(endpoint));
    let length = familyOf(endpoint) === 4 ? 24 : 64;
    while (!peers.every((peer) => contains(`${endpoint}/${length}`, peer))) length--;
    node.addresses.push({ device: UNDERLAY_BRIDGE, cidr: `${endpoint}/${length}` });

    const physnetOf = new Map([...config.get(opt.bridgeMappings)].map(([physnet, bridge]) => [bridge, physnet]));
    const uplinks = config.get(opt.uplinks);
    for (const [bridge, nics] of uplinks) {
      const isLacp = nics.length > 1 && config.get(opt.bondModes).get(bridge) === "lacp";
      const lag = isLacp ? `lag${this.cableCount}` : undefined;
      for (const nic of nics) this.cable(node, nic, this.switchOf(physnetOf.get(bridge)), true, lag);
    }
    if (uplinks.size === 0) this.cable(node, DEFAULT_UPLINK, this.switchOf(undefined), true);

    const port = /^tcp:(?:127\.0\.0\.1|localhost):(\d+)$/i.exec(config.get(opt.ovsdbConnection) ?? "")?.[1];
    return port ? { ...node, manager: `ptcp:${port}:127.0.0.1` } : node;
  }

  /** The IPv6 subnets behind an external network's NDP proxies, which its physical router takes for on-link. */
  private proxiedSubnets(networkId: string): string[] {
    const cidrs = this.index.cloud.routers
      .filter((router) => router.enable_ndp_proxy && router.external_gateway_info?.network_id === networkId)
      .flatMap((router) => this.index.interfacesOf(router).flatMap((port) => this.index.cidrsOf(port)));
    return unique(cidrs.filter((cidr) => familyOf(cidr) === 6).map(networkOf));
  }

  /** The physical router: it holds each provider subnet's gateway address, unless a port does. */
  private outside(): Machine {
    const outside = bareMachine(OUTSIDE, "outside");
    for (const [at, physnet] of this.physnets.entries()) {
      const vlans: { device: string; tag: number }[] = [];
      this.cable(outside, `eth${at}`, this.switchOf(physnet));
      for (const wire of wiresOf(this.index.cloud).filter(({ physical_network }) => physical_network === physnet)) {
        const tag = wire.segmentation_id;
        const device = tag === null ? `eth${at}` : `eth${at}.${tag}`;
        if (tag !== null) vlans.push({ device, tag });
        const held = this.index.portsOn(wire.network_id).flatMap((port) => port.fixed_ips.map((ip) => ip.ip_address));
        // A subnet that names no segment has its gateway on the network's first.
        const first = this.index.where("segments", "network_id", wire.network_id)[0] ?? wire;
        for (const { gateway_ip, cidr, segment_id = first.id } of this.index.subnetsOf(wire.network_id))
          if (gateway_ip && segment_id === wire.id && !held.includes(gateway_ip))
            outside.addresses.push({ device, cidr: `${gateway_ip}/${prefixOf(cidr)}` });
        outside.routes.push(...this.proxiedSubnets(wire.network_id).map((destination) => ({ destination, device })));
      }
      // Open vSwitch does the tagging, since a kernel may lack 802.1Q.
      if (vlans.length === 0) continue;
      this.cable(outside, `trunk${at}`, this.switchOf(physnet), true);
      outside.bridges.push({ name: `br-trunk${at}`, uplink: `trunk${at}`, vlans });
    }
    if (physnetsOf(this.index.cloud).length === 0)
      outside.addresses.push({ device: "eth0", cidr: DEFAULT_OUTSIDE_ADDRESS });
    return outside;
  }

  private guestName(port: Port, taken: ReadonlySet<string>): string {
    const isNamed =
      isLabName(port.name) && !taken.has(port.name) && this.index.where("ports", "name", port.name).length === 1;
    return isNamed ? port.name : port.id;
  }

  /** A trunk's parent has a bridge of its own, and each subport is a guest behind the parent's NIC. */
  private placeInTrunk({ id }: Port, taken: ReadonlySet<string>): Partial<GuestPort> {
    const { index } = this;
    const [own, [subPort]] = [trunkOn(index, id), index.where("sub_ports", "port_id", id)];
    if (!subPort) return own ? { bridge: trunkBridgeOf(own) } : {};
    const parent = index.get("ports", index.get("trunks", subPort.trunk_id).port_id);
    return { node: this.guestName(parent, taken), vlan: subPort.segmentation_id };
  }

  private guest(port: Port, taken: ReadonlySet<string>): Machine {
    const guest = bareMachine(this.guestName(port, taken), "guest");
    const addresses = this.index.cidrsOf(port);
    let dhcp = false;
    for (const [at, { subnet_id }] of port.fixed_ips.entries()) {
      const subnet = this.index.get("subnets", subnet_id);
      dhcp ||= subnet.enable_dhcp && subnet.ip_version === 4;
      if (subnet.enable_dhcp && !this.layoutOptions.static) continue;
      guest.addresses.push({ device: GUEST_DEVICE, cidr: addresses[at] as string });
      const gateway = subnet.gateway_ip
        ? [{ destination: anyAddress(subnet.ip_version), nexthop: subnet.gateway_ip }]
        : [];
      guest.routes.push(...[...gateway, ...subnet.host_routes].map((route) => ({ ...route, device: GUEST_DEVICE })));
    }
    const node = this.index.cloud.hosts.length > 0 ? port["binding:host_id"] : this.labInput.nodes[0]?.name;
    guest.port = {
      id: port.id,
      mac: port.mac_address,
      mtu: this.index.get("networks", port.network_id).mtu,
      tap: tapOf(port.id),
      node: (this.layoutOptions.plugged && node) || undefined,
      addresses,
      dhcp,
      ...this.placeInTrunk(port, taken),
    };
    return guest;
  }

  machines(): Machine[] {
    const hosts = [
      bareMachine(FABRIC, "fabric"),
      ...this.labInput.nodes.map((node, at) => this.node(node, at)),
      ...this.layoutOptions.extraHosts.map((name, at) => this.managed(name, "host", FIRST_EXTRA_HOST + at)),
      this.outside(),
    ];
    const taken = new Set(hosts.map(({ name }) => name));
    return [...hosts, ...this.index.cloud.ports.filter(isGuestPort).map((port) => this.guest(port, taken))];
  }
}

/** Each network's segments, external ones first, since a NIC with no mapping is cabled to the first physical network. */
function wiresOf({ networks, segments }: Cloud): (SegmentFields & { id: string; network_id: string })[] {
  const byNetwork = Map.groupBy(segments, ({ network_id }) => network_id);
  return networks
    .toSorted((a, b) => Number(b["router:external"]) - Number(a["router:external"]))
    .flatMap(
      (network) => byNetwork.get(network.id) ?? [{ id: network.id, network_id: network.id, ...asSegment(network) }],
    );
}

const physnetsOf = (cloud: Cloud): string[] => wiresOf(cloud).flatMap(({ physical_network }) => physical_network ?? []);

export function layOut(labInput: LabInput, layoutOptions: LayoutOptions, problems: Problems): Machine[] {
  if (Math.max(labInput.nodes.length, layoutOptions.extraHosts.length) > MAX_HOSTS) {
    problems.add("hosts", `a lab holds at most ${MAX_HOSTS} nodes and as many other hosts`, "Rehearse with fewer.");
    problems.throwIfAny();
  }
  const machines = new LabLayout(labInput, layoutOptions).machines();
  for (const [name, { length }] of Map.groupBy(machines, (machine) => machine.name)) {
    if (!isLabName(name)) problems.add("", `${quote(name)} cannot be the name of a lab machine`, NAME_RULE);
    else if (length > 1)
      problems.add(
        "",
        `two machines are named ${quote(name)}`,
        `The lab keeps "${FABRIC}" and "${OUTSIDE}" for itself.`,
      );
  }
  for (const { name, cables } of machines)
    if (unique(cables.map(({ device }) => device)).length < cables.length)
      problems.add(
        `host ${name}`,
        "an uplink has the name of another NIC",
        "The lab keeps mgmt0 and eth-ul for itself.",
      );
  problems.throwIfAny();
  return machines;
}
