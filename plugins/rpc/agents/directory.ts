import {
  type Cloud,
  field as f,
  indexBy,
  isTunnelType,
  type NetworkType,
  opt,
  type Port,
  type ServerKind,
  type Subnet,
} from "nucleon";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { Catalog } from "../sync/catalog.ts";
import {
  networkObject,
  OBJECT_VERSIONS,
  type PulledNetwork,
  type PulledPolicy,
  policyObject,
  unwrapped,
} from "../wire/objects.ts";
import { subnetSchema } from "../wire/resources.ts";
import { broadcast, on, Server, type Surroundings, Topic } from "./agent.ts";
import { L2Population } from "./l2population.ts";
import { Peers } from "./peers.ts";

export interface KnownNetwork extends PulledNetwork {
  subnets: Subnet[];
}

/**
 * QoS policies and address groups have no notification but a push, on an exchange that is named for a version.
 * The agent's report asks for the first of these; the second is the tested server's own, which it sends at once.
 */
export const PUSHED = { QosPolicy: [OBJECT_VERSIONS.QosPolicy, "1.10"], AddressGroup: ["1.0", "1.2"] } as const;

const pushed = z.preprocess(unwrapped, z.array(z.object({ id: f.id })));

export const pushEndpoints = (host: string, type: keyof typeof PUSHED, hear: (ids: string[]) => void): Endpoint[] =>
  PUSHED[type].map((version) => ({
    topic: `neutron-vo-${type}-${version}`,
    host,
    fanoutOnly: true,
    methods: { push: on({ resource_list: pushed }, ({ resource_list }) => hear(resource_list.map(({ id }) => id))) },
  }));

/** What every agent's ports refer to: networks with their subnets, QoS policies, and the other nodes. */
export class Directory {
  readonly networks: Catalog<KnownNetwork>;
  readonly policies: Catalog<PulledPolicy> | undefined;
  readonly peers: Peers | undefined;
  readonly population: L2Population | undefined;
  serverKind: ServerKind = "neutron";
  private readonly server: Server;

  constructor(private readonly around: Surroundings) {
    const { config, agents } = around;
    this.server = new Server(around);
    this.networks = new Catalog(around, "networks", (ids) => this.fetchNetworks(ids));
    if (!agents.includes("ovs")) return;
    this.peers = new Peers(around);
    if (config.get(opt.l2Population)) this.population = new L2Population(around, this.peers);
    if (config.get(opt.extensions).includes("qos"))
      this.policies = new Catalog(around, "QoS policies", async (id) =>
        indexBy((await this.server.pull("QosPolicy", { id }, policyObject)).items, ({ policy }) => policy.id),
      );
  }

  get endpoints(): Endpoint[] {
    const { host } = this.around;
    const { policies } = this;
    return [
      broadcast(host, "network-update", {
        network_update: on({ network: z.object({ id: f.id }) }, ({ network }) => this.networks.refresh([network.id])),
      }),
      ...(this.peers?.endpoints ?? []),
      ...(this.population ? [this.population.endpoint] : []),
      ...(policies ? pushEndpoints(host, "QosPolicy", (ids) => policies.refresh(ids)) : []),
    ];
  }

  private async fetchNetworks(ids: string[]): Promise<Map<string, KnownNetwork>> {
    const [networks, subnets] = await Promise.all([
      this.server.pull("Network", { id: ids }, networkObject),
      this.server.pull("Subnet", { network_id: ids }, subnetSchema),
    ]);
    await this.policies?.ensure(networks.items.map(({ fields }) => fields.qos_policy_id));
    const byNetwork = Map.groupBy(subnets.items, ({ network_id }) => network_id);
    return new Map(
      networks.items.map((one) => [one.fields.id, { ...one, subnets: byNetwork.get(one.fields.id) ?? [] }]),
    );
  }

  /** Fetches what the ports refer to. An agent takes a port in only after this, so that the model is always whole. */
  async prepare(ports: readonly Port[]): Promise<void> {
    const ids = ports.map(({ network_id }) => network_id);
    const lacksSubnet = ({ network_id, fixed_ips }: Port): boolean => {
      const subnets = this.networks.get(network_id)?.subnets;
      return subnets !== undefined && fixed_ips.some((ip) => !subnets.some(({ id }) => id === ip.subnet_id));
    };
    // No message tells of a new subnet, other than to its DHCP agents.
    await this.networks.reload(ports.filter(lacksSubnet).map(({ network_id }) => network_id));
    await Promise.all([this.networks.ensure(ids), this.policies?.ensure(ports.map((port) => port.qos_policy_id))]);
    const isTunnelled = (id: string): boolean =>
      this.networks.get(id)?.segments.some(({ type }) => isTunnelType(type as NetworkType)) ?? false;
    await this.population?.tables.ensure(ids.filter(isTunnelled));
  }

  async sync(): Promise<void> {
    for (const catalog of [this.networks, this.policies, this.population?.tables]) catalog?.refreshAll();
    await Promise.all([this.peers?.sync(), this.identifyServer()]);
  }

  private async identifyServer(): Promise<void> {
    const answer = await this.server.call(Topic.REPORTS, "1.2", "has_alive_neutron_server", {}, z.unknown());
    this.serverKind = answer === "nucleon" ? "nucleon" : "neutron";
    this.around.changed();
  }

  keep({ networks, qos_policies }: Cloud): void {
    // A network that is kept for a while must still find its policy.
    const implied = this.networks.ids.map((id) => ({ id: this.networks.get(id)?.fields.qos_policy_id ?? "" }));
    this.networks.keep(networks);
    this.population?.tables.keep(networks);
    this.policies?.keep([...qos_policies, ...implied]);
  }
}
