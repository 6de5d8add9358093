// Who is alive, as this node sees it: its peers by BFD, and its HA routers by keepalived's files.
import { carriersOf, type HostView, type Node, nameOf, type Router } from "nucleon/internal";
import * as z from "zod";
import { bfdPeersOf, isGateway } from "./bfd.ts";
import { isDrained } from "./drained.ts";
import { type HaState, notifiedStateOf } from "./files.ts";
import { haInstances } from "./instances.ts";
import { isCutOff, reasonsToGiveWay } from "./monitor.ts";

export interface PeerState {
  name: string;
  local_ip: string;
  gateway: boolean;
  /** `unheard` has not answered since this node's switch started: it is down, or has yet to apply. */
  state: "up" | "down" | "unheard";
  drained: boolean;
  /** The routers that it carries, and that no other host can run now. */
  lost_routers: string[];
}

export interface RouterState {
  id: string;
  name: string;
  ha_state: HaState;
  /** Why this host would rather not be active. */
  gives_way: string[];
}

export interface Survey {
  drained: boolean;
  peers: PeerState[];
  ha_routers: RouterState[];
  /** The routers that could have HA, since the cloud has several gateways. */
  routers_without_ha: string[];
}

const sessions = z.array(
  z.object({ name: z.string(), bfd_status: z.tuple([z.literal("map"), z.array(z.tuple([z.string(), z.string()]))]) }),
);

/** Each tunnel's `bfd_status`. */
async function readSessions({ ovs }: HostView): Promise<Map<string, Record<string, string>>> {
  const where = [["bfd", "includes", ["map", [["enable", "true"]]]]];
  const [result] = await ovs.query([{ op: "select", table: "Interface", where, columns: ["name", "bfd_status"] }]);
  return new Map(sessions.parse(result?.rows).map(({ name, bfd_status }) => [name, Object.fromEntries(bfd_status[1])]));
}

/** Whether some of the router stands on a gateway, and stops with it. */
const needsGateway = ({ admin_state_up, distributed, external_gateway_info }: Router): boolean =>
  admin_state_up && (!distributed || external_gateway_info !== null);

async function surveyPeers(node: Node, host: HostView): Promise<PeerState[]> {
  const watched = bfdPeersOf(node);
  const statuses = watched.length > 0 ? await readSessions(host) : new Map<string, never>();
  const peers = watched.map(({ host, ip, tunnel }): PeerState => {
    const { state, flap_count = "0", diagnostic = "", remote_diagnostic } = statuses.get(tunnel) ?? {};
    const wasUp = flap_count !== "0" || diagnostic.includes("Expired");
    return {
      name: host.name,
      local_ip: ip,
      gateway: isGateway(host),
      state: state === "up" ? "up" : wasUp ? "down" : "unheard",
      drained: state === "up" && remote_diagnostic === "Concatenated Path Down",
      lost_routers: [],
    };
  });

  const silent = new Map(peers.flatMap((peer) => (peer.state === "up" ? [] : [[peer.name, peer]])));
  const drained = new Set(peers.flatMap(({ name, drained }) => (drained ? name : [])));
  if (isDrained(node.model) || isCutOff(node)) drained.add(node.name);
  for (const router of silent.size > 0 ? node.cloud.routers.filter(needsGateway) : []) {
    const hosts = carriersOf(router);
    if (hosts.every((name) => silent.has(name) || (router.ha && drained.has(name))))
      for (const name of hosts) silent.get(name)?.lost_routers.push(nameOf(router));
  }
  return peers;
}

export async function survey(node: Node, host: HostView): Promise<Survey> {
  const { switching, cloud } = node.model;
  const hasChoice = cloud.hosts.filter(isGateway).length > 1;
  return {
    drained: isDrained(node.model),
    peers: switching && node.runs("ovs") ? await surveyPeers(node, host) : [],
    ha_routers: haInstances(node).map((instance) => ({
      id: instance.router.id,
      name: nameOf(instance.router),
      ha_state: notifiedStateOf(node, instance.router),
      gives_way: reasonsToGiveWay(node, instance),
    })),
    routers_without_ha: hasChoice ? cloud.routers.filter((one) => needsGateway(one) && !one.ha).map(nameOf) : [],
  };
}
