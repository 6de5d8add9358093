// One keepalived for each HA router. It holds all of the namespace's addresses and routes, so a standby has none.
// Its command line and instance name are Neutron's, so a take-over in either direction is a reload.
import { join } from "node:path";
import {
  addressOf,
  asFile,
  type DaemonObject,
  type Desired,
  familyOf,
  indexBy,
  linkLocalOf,
  type Node,
  type RouteObject,
} from "nucleon/internal";
import { hasLinkLocals } from "../l3/index.ts";
import { conntrackdFolder } from "./conntrackd.ts";
import { isDrained } from "./drained.ts";
import { electionOf } from "./election.ts";
import { folderOf, pidFileOf } from "./files.ts";
import script from "./follow.sh" with { type: "text" };
import type { HaInstance } from "./instances.ts";
import { advertSecondsOf, haOptions } from "./options.ts";
import { settingsFile } from "./scripts.ts";
import { ANNOUNCE_SECONDS } from "./switching.ts";

const block = (heading: string, lines: readonly (string | false)[]): string[] => {
  const kept = lines.filter((line) => line !== false);
  return kept.length > 0 ? [`${heading} {`, ...kept.map((line) => `  ${line}`), "}"] : [];
};

/** `no_track` throughout: a device or an address that goes, as when an interface is removed, is no reason to fail over. */
function addressLines(node: Node, { router, netns, device: own }: HaInstance, described: Desired): string[] {
  const linkLocals = described
    .inside(netns, "link")
    .flatMap(({ name, mac }) => (mac ? [{ device: name, cidr: `${linkLocalOf(mac)}/64` }] : []));
  return [...(hasLinkLocals(node, router) ? linkLocals : []), ...described.inside(netns, "address")]
    .filter(({ device }) => device !== own)
    .map(({ device, cidr }) => `${cidr} dev ${device} no_track`);
}

function routeLine({ destination, via = [], device }: RouteObject): string {
  const [hop, second] = via;
  const scope = !hop && familyOf(destination) === 4 && "scope link";
  const path = second
    ? via.map((one) => `nexthop via ${one}`)
    : [hop && `via ${hop}`, device && `dev ${device}`, scope];
  return [destination, "protocol static no_track", ...path].filter(Boolean).join(" ");
}

/** A later route to a destination replaces an earlier one. Connected routes come first, since they lead to next hops. */
const routeLines = ({ netns }: HaInstance, described: Desired): string[] =>
  [...indexBy(described.inside(netns, "route"), ({ destination }) => destination).values()]
    .sort((a, b) => Math.sign(a.via?.length ?? 0) - Math.sign(b.via?.length ?? 0))
    .map(routeLine);

function protocolLines(node: Node, { port }: HaInstance): string[] {
  const interval = advertSecondsOf(node);
  if (!port) return ["version 3", `advert_int ${interval}`];
  const password = node.option(haOptions.authPassword);
  const authentication = password ? [`auth_type ${node.option(haOptions.authType)}`, `auth_pass ${password}`] : [];
  return [`advert_int ${interval}`, ...block("authentication", authentication)];
}

/** The external gateways that the active router pings, if `ha_vrrp_health_check_interval` asks for it. */
function pingTargets(node: Node, { router, isAlone }: HaInstance): string[] {
  if (isAlone || node.option(haOptions.healthCheckInterval) === 0) return [];
  const addresses = router.external_gateway_info?.external_fixed_ips ?? [];
  return addresses
    .flatMap(({ subnet_id }) => node.lookup("subnets", subnet_id)?.gateway_ip ?? [])
    .filter((ip) => !ip.startsWith("fe80:") && !addresses.some(({ ip_address }) => ip_address === ip));
}

function configuration(node: Node, instance: HaInstance, described: Desired): string {
  const { router, device, vrid, vip, port, isAlone } = instance;
  const { priority, preempts, files } = electionOf(node, instance);
  const run = (argument: string): string => `"/bin/sh ${join(folderOf(node, router), "follow.sh")} ${argument}"`;
  const pings = pingTargets(node, instance).length > 0;
  return asFile([
    ...block("global_defs", [
      "script_user root",
      "enable_script_security",
      "dynamic_interfaces",
      "vrrp_priority -10",
      "max_auto_priority -1",
      // Leave time to learn that `host` still runs the router without HA.
      !port && !isAlone && router.host !== node.name && "vrrp_startup_delay 1",
    ]),
    ...files.flatMap(({ path, weight, initially }, at) =>
      block(`track_file file${at}`, [
        `file "${path}"`,
        `weight ${weight}`,
        Boolean(initially) && `init_file ${initially}`,
      ]),
    ),
    ...(pings
      ? block(`vrrp_script ha_health_check_${vrid}`, [
          `script ${run("ping")}`,
          `interval ${node.option(haOptions.healthCheckInterval)}`,
          "fall 2",
          "rise 2",
        ])
      : []),
    ...block(`vrrp_instance VR_${vrid}`, [
      `state ${isAlone ? "MASTER" : "BACKUP"}`,
      `interface ${device}`,
      `virtual_router_id ${vrid}`,
      `priority ${priority}`,
      !preempts && "nopreempt",
      ...protocolLines(node, instance),
      "garp_master_repeat 1",
      "garp_master_delay 1",
      `garp_master_refresh ${ANNOUNCE_SECONDS}`,
      // When a partition heals, the loser's last advertisement makes the winner announce again.
      "higher_prio_send_advert true",
      // And once more, since OVS learns from the loser's last frames up to half a second late.
      "garp_lower_prio_delay 1",
      `notify ${run("transition")}`,
      ...block(
        "track_file",
        files.map((_, at) => `file${at}`),
      ),
      ...block("track_script", [pings && `ha_health_check_${vrid}`]),
      ...block("virtual_ipaddress", [`${vip} dev ${device}`]),
      ...block("virtual_ipaddress_excluded", addressLines(node, instance, described)),
      ...block("virtual_routes", routeLines(instance, described)),
    ]),
  ]);
}

export function keepalived(node: Node, instance: HaInstance, described: Desired): DaemonObject {
  const { router, owner, netns, device, vip, port, isAlone } = instance;
  const links = described.inside(netns, "link").filter(({ name, mac }) => mac && name !== device);
  const folder = folderOf(node, router);
  const pidFile = pidFileOf(node, router);
  const settings = settingsFile({
    netns,
    wire: device,
    vip: addressOf(vip),
    vip_cidr: vip,
    // A router with one host has nobody to give way to, and its MACs never move.
    ports: isAlone ? "" : links.map(({ name }) => name).join(" "),
    pid_file: pidFile,
    conntrackd_folder: conntrackdFolder(node, router),
    gateways: pingTargets(node, instance).join(" "),
  });
  const secret = port !== undefined && node.option(haOptions.authPassword) !== undefined;
  return {
    kind: "daemon",
    id: `keepalived of ${owner}`,
    netns,
    folder,
    argv: ["keepalived", "-P", "-f", join(folder, "keepalived.conf"), "-p", pidFile, "-r", `${pidFile}-vrrp`],
    held: router.ha_port_down,
    toleratedFlags: ["-D"],
    files: [
      settings,
      { name: "follow.sh", content: script, onChange: "nothing" },
      { name: "drained", content: `${Number(isDrained(node.model))}\n`, onChange: "nothing" },
      { name: "keepalived.conf", content: configuration(node, instance, described), onChange: "reload", secret },
    ],
    leftovers: [pidFile, `${pidFile}-vrrp`, join(folder, "state")],
    displaces: port && `--conf_dir=${folder}`,
  };
}
