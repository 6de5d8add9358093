// The ports of HA routers. Their MACs move from host to host with no word from nucleon, so every switch learns them.
import type { Match, Network, Node, Port } from "nucleon/internal";

export const haPortsOn = (node: Node, network: Network): Port[] =>
  node.portsOn(network.id).filter((port) => port.admin_state_up && (port.ha_hosts || node.haRouterOf(port)));

/** ARP and neighbour advertisements, by which a router that has become active announces its MAC. */
export const announcementsOf = ({ mac_address: ethSrc }: Port): Match[] => [
  { protocol: "arp", ethSrc },
  { protocol: "icmp6", ethSrc, icmpType: 136 },
];

/**
 * For a while, what was learned from an announcement beats what was learned from other frames. OVS runs the learn
 * actions of cached flows up to half a second late, so the former host's last frames would move the MAC back.
 */
export const AFTER_FAILOVER = { seconds: 3, priority: 12 };
