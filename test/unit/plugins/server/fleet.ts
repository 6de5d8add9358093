// An in-memory server, with agents that are only their calls.
import { endpointsOf } from "../../../../plugins/server/agents/endpoints.ts";
import { SYSTEM } from "../../../../plugins/server/api/context.ts";
import { failOver } from "../../../../plugins/server/resources/scheduling.ts";
import { dhcpState, l3State, ovsState } from "../../../e2e/server/agent-states.ts";
import { InMemory } from "./in-memory.ts";

/** The tunnel endpoint of a host such as n2. */
export const endpointOf = (host: string): string => `192.0.2.${host.slice(1)}`;

export class Fleet {
  readonly methods: Record<string, (args: object) => Promise<unknown>>;

  private constructor(readonly server: InMemory) {
    this.methods = Object.assign({}, ...endpointsOf(server.service, "ctl").map(({ methods }) => methods));
  }

  /** `modes` gives each host's `agent_mode`. */
  static async start(modes: Record<string, string>, options: Record<string, string> = {}): Promise<Fleet> {
    const fleet = new Fleet(await InMemory.start({ "quotas.quota_router": "-1", ...options }));
    for (const [host, mode] of Object.entries(modes)) await fleet.join(host, mode);
    return fleet;
  }

  async call(method: string, args: object) {
    return JSON.parse(JSON.stringify((await this.methods[method](args)) ?? null));
  }

  /** Reports a host's OVS and L3 agents, and on a gateway its DHCP agent. */
  async join(host: string, mode = "legacy", more: object = {}): Promise<void> {
    const services = [l3State(host, mode), ...(mode === "legacy" || mode === "dvr_snat" ? [dhcpState(host)] : [])];
    for (const agent_state of [
      ovsState(host, { tunneling_ip: endpointOf(host) }),
      ...services.map((state) => ({ ...state, configurations: { ...state.configurations, ...more } })),
    ])
      await this.call("report_state", { agent_state: { agent_state } });
  }

  drain(host: string, mode?: string): Promise<void> {
    return this.join(host, mode, { drained: true });
  }

  /** Lets the hosts' agents fall silent, and the server act on that. */
  kill(...hosts: string[]): Promise<void> {
    return this.server.service.write(SYSTEM, async (context) => {
      for (const agent of await context.db.all("agents", { host: hosts }))
        await context.db.update("agents", agent, { heartbeat_timestamp: new Date(0).toISOString() });
      await failOver(context);
    });
  }

  async agentId(host: string, topic = "l3_agent"): Promise<string> {
    return (await this.server.list(`agents?host=${host}&topic=${topic}`))[0].id;
  }

  /** A router with a gateway and one interface, both on tunnelled networks. */
  async router(fields: object = { ha: true }, cidr = "10.0.0.0/24") {
    const { server } = this;
    const outside = await server.network("203.0.113.0/24", { "router:external": true }, { enable_dhcp: false });
    const inside = await server.network(cidr);
    const { id } = await server.create("routers", {
      ...fields,
      external_gateway_info: { network_id: outside.network_id },
    });
    await server.api("PUT", `routers/${id}/add_router_interface`, { subnet_id: inside.subnet_id });
    return { id, inside, outside };
  }

  /** The router as `sync_routers` gives it to a host. */
  async synced(host: string, id: string) {
    return (await this.call("sync_routers", { host, router_ids: [id] }))[0];
  }

  /** The `ha_state` of each host that carries the router. */
  async states(id: string): Promise<Record<string, string | null>> {
    const { agents } = await this.server.api("GET", `routers/${id}/l3-agents`);
    return Object.fromEntries(agents.map(({ host, ha_state }) => [host, ha_state]));
  }

  async hosts(id: string): Promise<string[]> {
    return Object.keys(await this.states(id)).sort();
  }

  /** An HA router's hosts, the preferred one first. */
  async order(id: string): Promise<string[]> {
    return (await this.synced((await this.hosts(id))[0], id))._ha_hosts;
  }

  tell(host: string, id: string, state: string): Promise<unknown> {
    return this.call("update_ha_routers_states", { host, states: { [id]: state } });
  }

  /** Reports all of a router's ports up or down on a host. */
  async wire(host: string, id: string, key: "devices_up" | "devices_down" = "devices_up"): Promise<void> {
    const ports = await this.server.list(`ports?device_id=${id}`);
    await this.call("update_device_list", { host, [key]: ports.map((port) => port.id) });
  }

  /** The casts that `work` causes. */
  async casts(work: () => Promise<unknown>) {
    const { database } = this.server.service;
    await database.write(({ query }) => query.deleteFrom("outbox").execute());
    await work();
    const rows = await database.read(({ query }) => query.selectFrom("outbox").selectAll().orderBy("id").execute());
    return rows.map(({ message }) => JSON.parse(JSON.stringify(message)));
  }
}
