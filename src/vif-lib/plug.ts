// Makes and removes the links of VIFs, and their ports on the switch. A new one is down, and in no network.
import type { HostAccess } from "../engine/host.ts";
import { NucleonError } from "../errors.ts";
import { sysctls, withoutIpv6 } from "../ip-lib/objects.ts";
import { deletionCommands } from "../ip-lib/plan-links.ts";
import { type Change, change } from "../model/change.ts";
import { DEAD_VLAN } from "../ovs-lib/objects.ts";
import { insertRow, type Operation, onBridge } from "../ovs-lib/rows.ts";
import type { PortState } from "../ovs-lib/switch-state.ts";
import { ATTACHED_MARK, describeWorkload, type VifObject, vifNames } from "./objects.ts";

/** What is there of one VIF, and has to go. */
export interface Removal {
  links: string[];
  rows: PortState[];
}

export interface Creation {
  vif: VifObject;
  /** Its tap or veth stays, so that the workload keeps its NIC. */
  keepsTap: boolean;
  /** The far end of a new veth. */
  peer?: { netns: string; name: string };
}

/** The link that is a port of the switch. */
export const switchDeviceOf = ({ portId, hybrid }: VifObject): string => vifNames(portId)[hybrid ? "qvo" : "tap"];

export const removalChanges = ({ links, rows }: Removal): Change[] => [
  ...rows.map(({ bridge, name }) => change("switch-port", `${bridge}/${name}`, "device")),
  ...links.map((name) => change("link", name, name)),
];

export function creationChanges({ vif, keepsTap, peer }: Creation): Change[] {
  const { tap, qbr, qvb, qvo } = vifNames(vif.portId);
  const links = {
    ...(!keepsTap && { [tap]: peer ? `veth to ${peer.name} in ${describeWorkload(vif.workload)}` : "tap" }),
    ...(vif.hybrid && { [qbr]: "bridge", [qvb]: `veth to ${qvo}`, [qvo]: `veth to ${qvb}` }),
  };
  return [
    ...Object.entries(links).map(([name, what]) => change("link", name, undefined, what)),
    change("switch-port", `${vif.bridge}/${switchDeviceOf(vif)}`, undefined, `external_ids:iface-id=${vif.portId}`),
  ];
}

/** `idle` are the taps that stay, and must pass nothing until they are wired again. */
export async function unplug({ ip, ovs }: HostAccess, removals: readonly Removal[], idle: string[]): Promise<void> {
  await ip.batch(
    undefined,
    idle.map((name) => `link set dev ${name} down`),
  );
  // Delete the links first: without its port, one that is up would lead to the host's own IP stack.
  await ip.batch(undefined, deletionCommands(removals.flatMap(({ links }) => links)));
  const rows = removals.flatMap((removal) => removal.rows);
  if (rows.length > 0) await ovs.transact(rows.map(({ bridge, uuid }) => [onBridge(bridge, "delete", ["uuid", uuid])]));
}

function tapCommand({ vif: { portId, workload }, peer }: Creation): string {
  const { tap } = vifNames(portId);
  if (workload.type !== "tap") return `link add name ${tap} type veth peer name ${peer?.name} netns ${peer?.netns}`;
  // A tap without an owner can be opened by any user.
  return `tuntap add dev ${tap} mode tap user ${workload.uid ?? 0}${workload.multi_queue ? " multi_queue" : ""}`;
}

export async function makeLinks({ ip }: HostAccess, creation: Creation): Promise<void> {
  const { tap, qbr, qvb, qvo } = vifNames(creation.vif.portId);
  const bridged = creation.vif.hybrid ? [qbr, qvb, qvo] : [];
  await ip.batch(undefined, creation.keepsTap ? [] : [tapCommand(creation)]);
  if (creation.vif.hybrid)
    await ip.batch(undefined, [
      `link add name ${qbr} type bridge forward_delay 0 stp_state 0 ageing_time 0 mcast_snooping 0`,
      `link add name ${qvb} master ${qbr} type veth peer name ${qvo}`,
      `link set dev ${tap} master ${qbr}`,
    ]);
  // The userspace datapath only copies a link's frames, so the host gets them too. On a link without an address,
  // the reverse path filter drops them.
  await ip.writeSysctls(
    undefined,
    [tap, ...bridged].flatMap((name) => [
      ...withoutIpv6(name),
      ...sysctls(undefined, { [`net/ipv4/conf/${name}/rp_filter`]: 1 }),
    ]),
  );
  await ip.batch(undefined, [
    `link set dev ${tap} arp off`,
    ...bridged.map((name) => `link set dev ${name} arp off up`),
  ]);
}

function insertion(vif: VifObject, number: number): Operation[] {
  const name = switchDeviceOf(vif);
  const [portRow, interfaceRow] = [`port${number}`, `interface${number}`];
  return [
    insertRow("Interface", interfaceRow, {
      name,
      "external_ids:iface-id": vif.portId,
      "external_ids:iface-status": "active",
      [ATTACHED_MARK]: "true",
    }),
    insertRow(
      "Port",
      portRow,
      { name, ...(!vif.isInFront && { tag: DEAD_VLAN }) },
      { interfaces: ["named-uuid", interfaceRow] },
    ),
    onBridge(vif.bridge, "insert", ["named-uuid", portRow]),
  ];
}

/** Adds the VIFs to the switch in one transaction. Returns why it could not open some. */
export async function addPorts({ ovs }: HostAccess, vifs: readonly VifObject[]): Promise<[VifObject, Error][]> {
  if (vifs.length === 0) return [];
  await ovs.transact(vifs.map(insertion));
  const { ports } = await ovs.state();
  return vifs.flatMap((vif): [VifObject, Error][] => {
    const name = switchDeviceOf(vif);
    const { ofport, error = "no reason given" } = ports.get(name) ?? {};
    const message = `Open vSwitch could not open ${name} (${error})`;
    return ofport ? [] : [[vif, new NucleonError("host-failed", message, "See ovs-vswitchd's log.")]];
  });
}
