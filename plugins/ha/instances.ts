// This node's instances of HA routers, and the link on which each speaks VRRP.
import {
  carriersOf,
  DeviceOwner,
  derived,
  deviceName,
  labelOf,
  type Node,
  overlaps,
  type Port,
  type Router,
} from "nucleon/internal";
import { gatewayNamespaces, type NamespaceInstance } from "../l3/index.ts";
import { wireAddressOf } from "./wire.ts";

export interface HaInstance {
  router: Router;
  owner: string;
  netns: string;
  /** The VRRP link, and this host's address on it. */
  device: string;
  cidr: string;
  vrid: number;
  /** The address that marks the active host. */
  vip: string;
  /** Under Neutron, the link is this port of its HA network. Otherwise it is the router's own wire. */
  port?: Port;
  /** No other host can take over, so there is nothing to give way to. */
  isAlone: boolean;
}

/** The ranges that Neutron keeps its VIPs out of: metadata's address, and the links of floating IPs. */
const RESERVED = ["169.254.169.254/32", "169.254.64.0/18"];

/** Neutron's VIP: the VRID, in the first link-local /24 that nothing else uses. */
function vipOf(vrid: number, haNetwork: string): string {
  const isFree = (third: number): boolean =>
    ![...RESERVED, haNetwork].some((cidr) => overlaps(cidr, `169.254.${third}.0/24`));
  return `169.254.${[...Array(256).keys()].find(isFree) ?? 0}.${vrid}/24`;
}

function linkOf(node: Node, router: Router): Omit<HaInstance, "router" | "owner" | "netns" | "vip"> | undefined {
  if (!node.underNeutron) {
    const isAlone = carriersOf(router).length < 2;
    return { device: deviceName("ha-", router.id), cidr: wireAddressOf(node, router), vrid: 1, isAlone };
  }
  const port = node.routerPorts(router, DeviceOwner.HA_VRRP).find((one) => node.isLocal(one));
  const [cidr] = port ? node.cidrsOf(port) : [];
  if (!port || !cidr || router.ha_vr_id === undefined) return undefined;
  return { device: deviceName("ha-", port.id), cidr, vrid: router.ha_vr_id, port, isAlone: false };
}

const haInstanceIn = derived((node: Node, { router, netns }: NamespaceInstance): HaInstance | undefined => {
  const owner = labelOf("routers", router);
  const link = linkOf(node, router);
  if (link) return { router, owner, netns, ...link, vip: vipOf(link.vrid, link.cidr) };
  node.refuse("routers", router, [], `${owner} has no port on an HA network`, "Schedule it to this agent again.");
  return undefined;
});

export const haInstances = derived((node: Node): readonly HaInstance[] =>
  gatewayNamespaces(node)
    .filter(({ router }) => router.ha)
    .flatMap((instance) => haInstanceIn(node, instance) ?? []),
);
