import {
  addressOf,
  carriersOf,
  chains,
  type Desired,
  derived,
  flows,
  type HostObject,
  labelOf,
  type Node,
  opt,
  ownerOf,
  part,
  partForEach,
  plug,
  sysctls,
  Wrap,
} from "nucleon/internal";
import { haRouters, peersOf } from "./bfd.ts";
import { conntrackd, SYNC_PORT } from "./conntrackd.ts";
import { confsPathOf } from "./files.ts";
import { type HaInstance, haInstances } from "./instances.ts";
import { keepalived } from "./keepalived.ts";
import { linkMonitor } from "./monitor.ts";
import { haOptions } from "./options.ts";
import { whereaboutsFlows } from "./switching.ts";
import { wire } from "./wire.ts";

/** Keeps tenants off the VRRP link and its daemons, and keeps a standby silent. */
function* isolation({ netns, owner, device, cidr, vip }: HaInstance): Iterable<HostObject> {
  const set = { netns, owner, wrap: Wrap.L3 };
  yield* chains(set, 4, "raw", {
    PREROUTING: [`-i ${device} -j CT --notrack`],
    OUTPUT: [`-o ${device} -j CT --notrack`],
  });
  yield* chains(set, 4, "filter", {
    INPUT: [
      ...[cidr, vip].map((own) => `-d ${addressOf(own)}/32 ! -i ${device} -j DROP`),
      `! -i ${device} -p udp -m udp --dport ${SYNC_PORT} -j DROP`,
    ],
    FORWARD: [`-i ${device} -j DROP`, `-o ${device} -j DROP`],
  });
  // A link without addresses still sends MLD reports, from which switches would learn the router's MAC.
  yield* chains(set, 6, "filter", { OUTPUT: ["-s ::/128 -j DROP"] });
  yield* sysctls(netns, { [`net/ipv6/conf/${device}/disable_ipv6`]: 1 });
}

const checkHosts = derived((node: Node): void => {
  if (node.model.serverDriven) return;
  const reached = new Set([node.name, ...peersOf(node).map(({ host }) => host.name)]);
  for (const router of haRouters(node)) {
    if (router.host === "") continue;
    const label = labelOf("routers", router);
    const hosts = carriersOf(router);
    const unreached = hosts.find((host) => !reached.has(host));
    if (hosts.length < 2) node.warn(`${label} has ha, but only one l3 host, so nothing can take over from ${hosts[0]}`);
    else if (unreached && node.carries(router))
      node.refuse(
        "routers",
        router,
        ["ha"],
        `${label} needs a tunnel from ${node.name} to ${unreached}, for VRRP`,
        "Give each l3 host a local_ip, and set agent.tunnel_types.",
      );
  }
});

/** keepalived and conntrackd split their configuration at spaces, and expand some signs. */
function checkPaths(node: Node): void {
  for (const [option, path] of [
    [opt.statePath, node.context.statePath],
    [haOptions.confsPath, confsPathOf(node)],
  ] as const)
    if (!/^[\w/.+-]+$/.test(path))
      node.refuseOption(
        option,
        `keepalived cannot use the folder ${path}`,
        "Choose one of letters, digits and . _ + -",
      );
}

function* vrrpLink(node: Node, instance: HaInstance): Iterable<HostObject> {
  const { router, netns, device, cidr, vip, port } = instance;
  yield* port ? plug(node, { netns, name: device, port }) : wire(node, router, netns, device);
  yield { kind: "address", netns, device, cidr };
  yield { kind: "virtual-router", netns, device, vip };
  yield* isolation(instance);
  // Pick up the connections that no conntrackd has sent. Neutron turns this off in the SNAT namespaces that it makes.
  yield* sysctls(netns, { "net/netfilter/nf_conntrack_tcp_loose": 1 });
  if (node.runs("ovs")) yield flows(node.integrationBridge, ownerOf("routers", router), whereaboutsFlows(node, router));
}

const vrrpLinks = partForEach(({ netns }) => netns, vrrpLink);

export const renderLinks = part(function* (node: Node) {
  checkHosts(node);
  const instances = haInstances(node);
  if (instances.length > 0) checkPaths(node);
  yield* vrrpLinks(node, instances);
});

/** The inotify instances that the rest of the host may use, beside each network's dnsmasq. */
const OTHERS_INOTIFY_INSTANCES = 64;

/** Each keepalived watches its files by inotify. Without an instance of that, it would never give way. */
const inotifyLimit = part(function* (node: Node) {
  const value = String(OTHERS_INOTIFY_INSTANCES + haInstances(node).length + node.localNetworks.length);
  yield { kind: "sysctl", key: "fs/inotify/max_user_instances", value, atLeast: true };
});

const monitor = part((node: Node) => [linkMonitor(node)]);

const daemonsOf = partForEach(
  ({ netns }) => netns,
  (node: Node, instance: HaInstance, described: Desired) => [
    conntrackd(node, instance),
    keepalived(node, instance, described),
  ],
);

/** It runs last, since any feature may add an address or a route to a router. */
export const renderDaemons = part(function* (node: Node, described: Desired) {
  const instances = haInstances(node);
  if (instances.length === 0) return;
  yield* inotifyLimit(node);
  yield* monitor(node);
  yield* daemonsOf(node, instances, described);
});
