import { sql } from "kysely";
import { DeviceOwner, field, isRouterInterface, prefixOf } from "nucleon/internal";
import * as z from "zod";
import { agentFields, routerPortFields } from "../api/hooks.ts";
import { newStandard, pick, present, presentOne } from "../api/resource.ts";
import type { Calls, Context, View } from "../api/types.ts";
import { floatingIps } from "../resources/floating-ips.ts";
import { carriedBy, carriersOf } from "../resources/ha-bindings.ts";
import { recordHaStates } from "../resources/ha-states.ts";
import { onSubnet } from "../resources/ipam.ts";
import { AgentType, modeOf } from "../resources/liveness.ts";
import { addPort, removePort } from "../resources/port-store.ts";
import { ports } from "../resources/ports.ts";
import { hostsOf, isOnHost, isServed, portsOf } from "../resources/router-ports.ts";
import { routers } from "../resources/routers.ts";
import { scheduleWaiting } from "../resources/scheduling.ts";
import type { Agent, HaBinding, Port, Router, Subnet } from "../storage/tables.ts";
import { allOf, anyOf, type Transaction } from "../storage/transaction.ts";
import { host, ids, reads, writes } from "./call.ts";

/** A host's L3 agent. */
export const agentOn = (db: Transaction, where: string): Promise<Agent | undefined> =>
  db.first("agents", { agent_type: AgentType.L3, host: where });

const haBindingOf = (db: Transaction, router: Router, agent: Agent): Promise<HaBinding | undefined> =>
  db.first("ha_bindings", { router_id: router.id, agent_id: agent.id });

/** The routers that run on an agent's host. A disabled agent has only the distributed ones that its own guests need. */
export async function routersOf(db: Transaction, agent: Agent | undefined, only?: string[]): Promise<Router[]> {
  if (!agent) return [];
  const servesPortHere = sql<boolean>`id in (select device_id from ports where device_owner = ${DeviceOwner.DISTRIBUTED_INTERFACE}
    and network_id in (select network_id from ports where ${isOnHost(agent.host)} and ${isServed}))`;
  if (!agent.admin_state_up)
    return modeOf(agent) === "legacy"
      ? []
      : db.all("routers", allOf([servesPortHere, ...(only ? [db.among("id", only)] : [])]));
  if (!only)
    return db.all("routers", anyOf([carriedBy(agent), ...(modeOf(agent) === "legacy" ? [] : [servesPortHere])]));
  const here = [];
  for (const router of await db.all("routers", { id: only }))
    if (
      router.agent_id === agent.id ||
      (router.ha && (await haBindingOf(db, router, agent))) ||
      (modeOf(agent) !== "legacy" && (await hostsOf(db, router, agent.host)).length > 0)
    )
      here.push(router);
  return here;
}

async function routerPortBody(
  context: Context,
  port: Port,
  { host }: Agent,
): Promise<View & Pick<Port, "address_scopes">> {
  const subnets = await context.db.all("subnets", { network_id: port.network_id });
  const holds = ({ id }: Subnet): boolean => port.fixed_ips.some(({ subnet_id }) => subnet_id === id);
  const outline = (subnet: Subnet): object =>
    pick(subnet, "id", "cidr", "gateway_ip", "dns_nameservers", "ipv6_ra_mode");
  return {
    ...(await presentOne(context, ports, port)),
    ...(await routerPortFields(context, port)),
    // An agent reports only ports that are DOWN, and each host of an HA router must report its own device.
    ...(port.carried_on.includes(host) && !port.wired_on.includes(host) && { status: "DOWN" }),
    fixed_ips: port.fixed_ips.map((ip) => ({
      ...ip,
      prefixlen: prefixOf((subnets.find(({ id }) => id === ip.subnet_id) as Subnet).cidr),
    })),
    subnets: subnets.filter(holds).map(outline),
    extra_subnets: subnets.filter((subnet) => !holds(subnet)).map(outline),
    mtu: (await context.db.get("networks", port.network_id)).mtu,
  };
}

/** The floating IPs that this agent sets up. Under DVR that is the port's host, or the SNAT host if the former has no external access. */
async function floatingIpBodies(
  context: Context,
  router: Router,
  agent: Agent,
  needsCentral: boolean,
): Promise<object[]> {
  const { db } = context;
  const associated = (await db.all("floatingips", { router_id: router.id })).filter(({ port_id }) => port_id !== null);
  const bodies = await present(context, floatingIps, associated);
  if (!router.distributed) return bodies;
  const here = [];
  for (const body of bodies) {
    const { "binding:host_id": where, migrating_to: dest_host } = await db.get("ports", body.port_id as string);
    const isLocal = ["dvr", "dvr_snat"].includes(
      modeOf(await db.first("agents", { agent_type: AgentType.L3, host: where })),
    );
    if (isLocal && [where, dest_host].includes(agent.host)) here.push({ ...body, host: where, dest_host });
    else if (!isLocal && (needsCentral || where === agent.host))
      here.push({ ...body, host: where, dvr_snat_bound: true });
  }
  return here;
}

const fipGatewayOf = ({ id }: Agent, network_id: string) => ({
  network_id,
  device_id: id,
  device_owner: DeviceOwner.FIP_GATEWAY,
});

async function routerBody(context: Context, router: Router, agent: Agent): Promise<object> {
  const { db } = context;
  const own = await portsOf(db, router);
  const carriers = await carriersOf(db, router);
  const active = carriers.find(({ id }) => id === router.agent_id);
  const isCarrier = carriers.some(({ id }) => id === agent.id);
  const gateway = own.find(({ id }) => id === router.gw_port_id);
  const bodies = (list: Port[]): Promise<object[]> =>
    Array.fromAsync(list, (port) => routerPortBody(context, port, agent));
  const gw_port = gateway && (await routerPortBody(context, gateway, agent));
  // In an address scope, every host must know the SNAT host's floating IPs, and keep their replies off its direct way out.
  const needsCentral = isCarrier || Boolean(gw_port?.address_scopes?.[4]);
  return {
    ...(await presentOne(context, routers, router)),
    ...pick(router, "gw_port_id", "enable_snat"),
    gw_port,
    gw_port_host: active?.admin_state_up ? active.host : undefined,
    ...(router.ha && {
      _ha_hosts: carriers.map(({ host }) => host),
      _ha_state: (await haBindingOf(db, router, agent))?.state,
    }),
    _interfaces: await bodies(own.filter(isRouterInterface)),
    _snat_router_interfaces: await bodies(own.filter((port) => port.device_owner === DeviceOwner.ROUTER_SNAT)),
    _floatingip_agent_interfaces: await bodies(
      gateway && router.distributed ? await db.all("ports", fipGatewayOf(agent, gateway.network_id)) : [],
    ),
    _floatingips: await floatingIpBodies(context, router, agent, needsCentral),
  };
}

export const routerCalls: Calls = {
  get_router_ids: writes({ host }, async (context, args) => {
    await scheduleWaiting(context, AgentType.L3);
    return (await routersOf(context.db, await agentOn(context.db, args.host))).map(({ id }) => id);
  }),

  sync_routers: reads({ host, router_ids: ids.unwrap().optional() }, async (context, args) => {
    const agent = await agentOn(context.db, args.host);
    const hosted = await routersOf(context.db, agent, args.router_ids?.length ? args.router_ids : undefined);
    const added = await agentFields(context, "routers", hosted);
    return Array.fromAsync(hosted, async (router) => ({
      ...(await routerBody(context, router, agent as Agent)),
      ...added(router),
    }));
  }),

  update_floatingip_statuses: writes(
    { router_id: field.id, fip_statuses: z.record(z.string(), field.oneOf("ACTIVE", "DOWN", "ERROR")) },
    async ({ db }, args) => {
      for (const floatingIp of await db.all("floatingips", {
        id: Object.keys(args.fip_statuses),
        router_id: args.router_id,
      }))
        await db.update("floatingips", floatingIp, { status: args.fip_statuses[floatingIp.id] });
    },
  ),

  update_ha_routers_states: writes(
    { host, states: z.record(z.string(), field.oneOf("active", "standby")) },
    async (context, args) => {
      const agent = await agentOn(context.db, args.host);
      if (agent) await recordHaStates(context, agent, args.states);
    },
  ),

  get_ports_by_subnet: reads({ subnet_id: field.id }, async (context, { subnet_id }) =>
    present(context, ports, await context.db.all("ports", onSubnet(subnet_id))),
  ),

  get_agent_gateway_port: writes({ host, network_id: field.id }, async (context, args) => {
    const { db } = context;
    const agent = await agentOn(db, args.host);
    if (!agent || !(await db.first("ports", { network_id: args.network_id, device_owner: DeviceOwner.ROUTER_GATEWAY })))
      return null;
    const fields = fipGatewayOf(agent, args.network_id);
    const port =
      (await db.first("ports", fields)) ??
      (await addPort(context, newStandard(""), { ...fields, "binding:host_id": args.host }));
    return routerPortBody(context, port, agent);
  }),

  delete_agent_gateway_port: writes({ host, network_id: field.id }, async (context, args) => {
    const where = { network_id: args.network_id, device_owner: DeviceOwner.FIP_GATEWAY, "binding:host_id": args.host };
    for (const port of await context.db.all("ports", where)) await removePort(context, port);
  }),
};
