import { field as f, type Host, opt, unique, Watched, WatchedMap } from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import type { Endpoint } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import { label } from "../wire/fields.ts";
import { agentObject, OBJECTS } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";
import { broadcast, on } from "./handlers.ts";
import type { HostRoles } from "./host-roles.ts";
import { ServerClient } from "./server-client.ts";

const tunnels = z.object({ tunnels: z.array(z.object({ ip_address: f.ip, host: label })) });
const dvrMacs = z.array(z.object({ host: label, mac_address: f.mac }));

/** The other nodes: their tunnel endpoints and DVR MACs. */
export class Peers {
  /** The host behind each endpoint. A message names only the address, and leaves this empty. */
  private readonly names = new WatchedMap<string>();
  private readonly macs = new Watched<ReadonlyMap<string, string>>(new Map());
  private readonly journal: Journal;
  private readonly server: ServerClient;
  private fetching: Promise<void> | undefined;
  private isFetched = false;
  readonly endpoints: Endpoint[];

  constructor(
    private readonly context: AgentContext,
    private readonly roles: HostRoles,
  ) {
    const { host, config, changed } = context;
    this.server = new ServerClient(context);
    this.journal = new Journal(changed);
    const onTunnel = (edit: (ip: string) => void) =>
      on({ tunnel_ip: f.ip, tunnel_type: z.string() }, ({ tunnel_ip, tunnel_type }) => {
        if (config.get(opt.tunnelTypes).some((type) => type === tunnel_type)) this.journal.apply(() => edit(tunnel_ip));
      });
    this.endpoints = [
      broadcast(host, "tunnel-update", {
        tunnel_update: onTunnel((ip) => this.names.set(ip, this.names.get(ip) ?? "")),
        host_roles_update: roles.onUpdate,
      }),
      broadcast(host, "tunnel-delete", { tunnel_delete: onTunnel((ip) => this.names.delete(ip)) }),
      broadcast(host, "dvr-update", {
        dvr_mac_address_update: on({ dvr_macs: dvrMacs }, ({ dvr_macs }) =>
          this.journal.apply(() => this.takeMacs(dvr_macs)),
        ),
      }),
    ];
  }

  private takeMacs(list: z.output<typeof dvrMacs>): void {
    const { host } = this.context;
    const own = this.macs.get().get(host);
    const macs = new Map(list.map((one) => [one.host, one.mac_address]));
    this.macs.set(own && !macs.has(host) ? macs.set(host, own) : macs);
  }

  private async askEndpoints(): Promise<[ip: string, host: string][]> {
    const { host, config, checking } = this.context;
    const types = config.get(opt.tunnelTypes);
    if (checking && types.length > 0) {
      // Read the agents' reports instead, since `tunnel_sync` would register this node.
      const { items } = await this.server.pull(OBJECTS.Agent, { agent_type: ["Open vSwitch agent"] }, agentObject);
      return items.flatMap(({ host, configurations: { tunneling_ip: ip } }) => (ip ? [[ip, host]] : []));
    }
    const answers = await Promise.all(
      types.map((type) =>
        this.server.call(
          Topic.CORE,
          "1.4",
          "tunnel_sync",
          { tunnel_ip: config.get(opt.localIp), tunnel_type: type, host },
          tunnels,
        ),
      ),
    );
    return answers.flatMap((answer) =>
      answer.tunnels.map(({ ip_address, host }): [string, string] => [ip_address, host]),
    );
  }

  private fetchEndpoints(): Promise<void> {
    this.fetching ??= this.journal
      .fetch(
        () => this.askEndpoints(),
        (found) => {
          this.names.replace(new Map(found));
          this.isFetched = true;
        },
      )
      .finally(() => {
        this.fetching = undefined;
      });
    return this.fetching;
  }

  private async fetchMacs(): Promise<void> {
    const { host, config, checking } = this.context;
    if (!config.get(opt.distributedRouting)) return;
    if (!checking) await this.server.tell(Topic.CORE, "1.0", "get_dvr_mac_address_by_host", { host });
    await this.journal.fetch(
      () => this.server.call(Topic.CORE, "1.0", "get_dvr_mac_address_list", {}, dvrMacs),
      (list) => this.takeMacs(list),
    );
  }

  async sync(): Promise<void> {
    await Promise.all([this.fetchEndpoints(), this.fetchMacs()]);
  }

  /** Each host's endpoint. It refetches only if that can resolve a host, since `tunnel_sync` notifies every node. */
  async endpointsOf(hosts: readonly string[]): Promise<Map<string, string>> {
    const byHost = (): Map<string, string> => new Map([...this.names.all].map(([ip, host]) => [host, ip]));
    const known = byHost();
    if (!this.isFetched || (known.has("") && hosts.some((host) => !known.has(host)))) await this.fetchEndpoints();
    return byHost();
  }

  /** This host, and the others that have an endpoint. */
  async hostNames(): Promise<string[]> {
    if (!this.isFetched || [...this.names.all.values()].includes("")) await this.fetchEndpoints();
    return unique([this.context.host, ...this.names.all.values()]).filter((name) => name !== "");
  }

  /** A host whose name is not known goes by its address. */
  nameOf(endpoint: string): string {
    return this.names.get(endpoint) || this.roles.hostAt(endpoint) || endpoint;
  }

  hosts(more: Iterable<string>): Host[] {
    const ips = new Map([...this.names.keys(), ...more].map((ip) => [this.nameOf(ip), ip]));
    return [...new Set([...ips.keys(), ...this.macs.get().keys()])].map((name) => ({
      id: name,
      name,
      source: "server",
      roles: [],
      local_ip: ips.get(name),
      dvr_mac: this.macs.get().get(name),
    }));
  }
}
