// How a hypervisor plugs a guest for the iptables_hybrid firewall driver: tap - qbr - qvb - qvo - br-int.

export interface HybridLinks {
  qbr: string;
  qvb: string;
  qvo: string;
}

export const hybridLinksOf = (tap: string): HybridLinks => ({
  qbr: tap.replace("tap", "qbr"),
  qvb: tap.replace("tap", "qvb"),
  qvo: tap.replace("tap", "qvo"),
});

/** The `ip -batch` commands of a hybrid plug. The host's ARP and IPv6 are off on all three links. */
export function hybridPlugCommands(tap: string, mtu = 1500): string[] {
  const { qbr, qvb, qvo } = hybridLinksOf(tap);
  return [
    `link add name ${qbr} type bridge forward_delay 0 ageing_time 0 mcast_snooping 0`,
    `link add name ${qvb} mtu ${mtu} master ${qbr} type veth peer name ${qvo} mtu ${mtu}`,
    `link set dev ${tap} master ${qbr}`,
    ...[qbr, qvb, qvo].flatMap((link) => [`link set dev ${link} addrgenmode none`, `link set dev ${link} arp off up`]),
  ];
}

export function hybridUnplugCommands(tap: string): string[] {
  const { qbr, qvb } = hybridLinksOf(tap);
  return [`link delete dev ${qvb}`, `link delete dev ${qbr}`];
}
