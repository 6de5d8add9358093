import { DeviceOwner, isRecord, unique, withoutUndefined } from "nucleon/internal";
import type { Context } from "../api/context.ts";
import { present, type ResourceType, type View } from "../api/resource.ts";
import { addressGroups } from "../resources/address-groups.ts";
import { floatingIps } from "../resources/floating-ips.ts";
import { AgentType } from "../resources/liveness.ts";
import { meteringLabelRules, meteringLabels } from "../resources/metering.ts";
import { networks } from "../resources/networks.ts";
import { ports } from "../resources/ports.ts";
import { qosPolicies } from "../resources/qos.ts";
import { routers } from "../resources/routers.ts";
import { securityGroupRules } from "../resources/security-group-rules.ts";
import { securityGroups } from "../resources/security-groups.ts";
import { subnets } from "../resources/subnets.ts";
import type { Agent } from "../storage/tables.ts";

const TYPES: readonly ResourceType[] = [
  qosPolicies,
  addressGroups,
  securityGroups,
  securityGroupRules,
  networks,
  subnets,
  ports,
  routers,
  floatingIps,
  meteringLabels,
  meteringLabelRules,
];

/** Attributes that no request sets, and that a file needs all the same. */
const KEPT = ["id", "tags", "rules", "router_id"];
/** In a file, leaving these out would mean something else. */
const SAID_WHEN_EMPTY = ["fixed_ips", "security_groups", "gateway_ip", "allocation_pools"];

const isEmpty = (value: unknown): boolean =>
  value === null ||
  value === undefined ||
  value === "" ||
  (typeof value === "object" && Object.keys(value).length === 0);

function entryOf({ table, attributes }: ResourceType, view: View): View {
  // A network that says nothing gets its project's default policy.
  const said = table === "networks" ? ["qos_policy_id"] : SAID_WHEN_EMPTY;
  const isDeclared = (name: string): boolean =>
    KEPT.includes(name) ||
    (name !== "tenant_id" && attributes[name]?.settable !== "never" && attributes[name]?.constant === undefined);
  return Object.fromEntries(
    Object.entries(view).filter(([name, value]) => isDeclared(name) && (!isEmpty(value) || said.includes(name))),
  );
}

function hostOf(name: string, agents: readonly Agent[], dvr_mac: string | undefined): View {
  const reportOf = (type: string): Agent["configurations"] | undefined =>
    agents.find((agent) => agent.host === name && agent.agent_type === type)?.configurations;
  const [ovs, dhcp, l3] = [AgentType.OVS, AgentType.DHCP, AgentType.L3].map(reportOf);
  const carriesRouters = l3 && ["legacy", "dvr_snat"].includes(String(l3.agent_mode ?? "legacy"));
  const sections = {
    DEFAULT: { agent_mode: l3?.agent_mode },
    ovs: { datapath_type: ovs?.datapath_type, bridge_mappings: ovs?.bridge_mappings },
    agent: {
      tunnel_types: ovs?.tunnel_types,
      enable_distributed_routing: ovs?.enable_distributed_routing,
      extensions: ovs?.extensions,
    },
  };
  const pruned = (value: unknown): unknown =>
    isRecord(value)
      ? Object.fromEntries(
          Object.entries(value)
            .map(([key, item]) => [key, pruned(item)])
            .filter(([, item]) => !isEmpty(item)),
        )
      : value;
  return pruned({
    name,
    local_ip: ovs?.tunneling_ip,
    roles: [dhcp && "dhcp", carriesRouters && "l3"].filter(Boolean),
    dvr_mac,
    config: sections,
  }) as View;
}

/** One moment of the cloud, with a `hosts` entry for each node that has reported. */
export async function exportCloud(context: Context): Promise<Record<string, View[]>> {
  const { db } = context;
  const agents = await db.all("agents");
  const file: Record<string, View[]> = { hosts: [] };
  for (const type of TYPES)
    file[type.table] = (await present(context, type, await db.all(type.table))).map((view) => entryOf(type, view));
  file.ports = (file.ports ?? []).filter((port) => port.device_owner !== DeviceOwner.FLOATING_IP);

  const carriers = new Map(
    (await db.all("routers")).map(({ id, agent_id }) => [id, agents.find((agent) => agent.id === agent_id)?.host]),
  );
  file.routers = (file.routers ?? []).map((router) =>
    withoutUndefined({ ...router, host: carriers.get(router.id as string) }),
  );
  const macs = new Map((await db.all("dvr_macs")).map(({ id, mac_address }) => [id, mac_address]));
  const bound =
    agents.length > 0 ? file.ports.flatMap((port) => (port["binding:host_id"] as string | undefined) ?? []) : [];
  file.hosts = unique([...agents.map(({ host }) => host), ...bound])
    .sort()
    .map((name) => hostOf(name, agents, macs.get(name)));
  return Object.fromEntries(Object.entries(file).filter(([name, list]) => list.length > 0 || name === "networks"));
}
