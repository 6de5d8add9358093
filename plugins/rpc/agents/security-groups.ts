import { addressOf, field as f, hostCidr, indexBy, type Port, same, unique } from "nucleon/internal";
import * as z from "zod";
import type { MemberPair } from "../../firewall/index.ts";
import { Topic } from "../messaging/topics.ts";
import type { Endpoint } from "../messaging/transport.ts";
import { ResourceCache } from "../sync/resource-cache.ts";
import { groupsSchema, type KnownGroup, type Member } from "../wire/groups.ts";
import { identified, OBJECTS, type PortPush } from "../wire/objects.ts";
import type { CloudBuilder } from "./cloud/builder.ts";
import { screenAddresses } from "./cloud/screening.ts";
import type { AgentContext } from "./context.ts";
import { broadcast, on } from "./handlers.ts";
import { agentOpt } from "./options.ts";
import { pushEndpoints } from "./pushes.ts";
import { ServerClient } from "./server-client.ts";

const groupsOf = (ports: readonly Port[]): string[] => unique(ports.flatMap((port) => port.security_groups ?? []));

const isWidePair = (member: Member): member is Required<Member> =>
  member.mac !== undefined && member.cidr !== hostCidr(addressOf(member.cidr));

const addressesOf = (members: readonly Member[] = []): string[] =>
  unique(members.flatMap((member) => (isWidePair(member) ? [] : member.cidr))).sort();

function widePairsOf(members: readonly Member[] = []): MemberPair[] | undefined {
  const pairs = [...indexBy(members.filter(isWidePair), ({ cidr, mac }) => `${cidr} ${mac}`)];
  if (pairs.length === 0) return undefined;
  return pairs
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { cidr, mac }]) => ({ ip_address: cidr, mac_address: mac }));
}

/** Bounds a reply: a group's remote groups may have thousands of members. */
const GROUPS_PER_CALL = 16;
const REMEMBERED_PORTS = 10_000;

/** What a port adds to its groups. */
interface Membership {
  revision: number;
  groups: string[];
  addresses: string;
}

const membershipOf = (port: PortPush): Membership => ({
  revision: port.revision_number,
  groups: port.security_group_ids.toSorted(),
  addresses: [...port.fixed_ips, ...port.allowed_address_pairs, port.mac_address]
    .map((one) => JSON.stringify(one))
    .sort()
    .join(),
});

/** The groups of this node's ports, with the addresses behind the groups that their rules name. */
export class SecurityGroups {
  readonly cache: ResourceCache<KnownGroup>;
  readonly endpoints: Endpoint[];
  /** Ports that wait for their groups. */
  private readonly arriving = new Set<readonly Port[]>();
  /** The memberships of the ports pushed since the last sync. */
  private readonly memberships = new Map<string, Membership>();
  /**
   * A push does not say which group a deleted rule, or a port not seen before, has left. The older notifications do, but
   * a server with the `ovn` mechanism driver sends none about members. Until one is heard, any group may be meant.
   */
  private readonly notified = new Set<"rules" | "members">();

  constructor(
    private readonly context: AgentContext,
    private readonly localPorts: () => Port[],
  ) {
    this.cache = new ResourceCache(context, "security groups", (ids) => this.fetch(ids), GROUPS_PER_CALL);
    const named = { security_groups: z.array(f.id) };
    this.endpoints = [
      broadcast(context.host, "security_group-update", {
        security_groups_rule_updated: on(named, ({ security_groups }) => {
          this.notified.add("rules");
          this.cache.refresh(security_groups);
        }),
        security_groups_member_updated: on(named, ({ security_groups }) => {
          this.notified.add("members");
          this.membersChanged(security_groups);
        }),
      }),
      ...pushEndpoints(context, OBJECTS.SecurityGroup, identified, ({ id }) => this.cache.refresh([id])),
      ...pushEndpoints(context, OBJECTS.SecurityGroupRule, z.object({ security_group_id: f.orNull(f.id) }), (rule) => {
        if (rule.security_group_id) this.cache.refresh([rule.security_group_id]);
        else if (!this.notified.has("rules")) this.cache.refresh(this.cache.ids);
      }),
      ...pushEndpoints(context, OBJECTS.AddressGroup, identified, ({ id }) => this.membersChanged([id])),
    ];
  }

  sync(): void {
    this.memberships.clear();
    this.notified.clear();
    this.cache.refreshAll();
  }

  /** Refetches groups only if the port's membership has changed. Most pushes change just its status. */
  portPushed(port: PortPush, isDeleted: boolean): void {
    const before = this.memberships.get(port.id);
    const now = { ...membershipOf(port), ...(isDeleted && { revision: Number.POSITIVE_INFINITY }) };
    if (before && now.revision < before.revision) return;
    this.memberships.set(port.id, now);
    if (this.memberships.size > REMEMBERED_PORTS)
      this.memberships.delete(this.memberships.keys().next().value as string);
    if (before && same(before.groups, now.groups) && before.addresses === now.addresses) return;
    const isNew = now.revision <= 1;
    if (before || isNew || this.notified.has("members"))
      this.membersChanged([...(before?.groups ?? []), ...now.groups]);
    else this.membersChanged(this.cache.ids.flatMap((id) => [id, ...(this.cache.get(id)?.remotes.keys() ?? [])]));
  }

  membersChanged(remotes: readonly string[]): void {
    if (remotes.length === 0) return;
    // Include groups that are being fetched, whose new rules may name these remotes.
    const mayName = (id: string): boolean =>
      this.cache.isBusy(id) || remotes.some((remote) => this.cache.get(id)?.remotes.has(remote));
    this.cache.refresh(this.cache.ids.filter(mayName));
  }

  /**
   * Fetches groups through their ports, as the call requires: first one port of each, then all, in case that one has
   * left.
   */
  private async fetch(ids: string[]): Promise<Map<string, KnownGroup>> {
    const ports = [...[...this.arriving].flat(), ...this.localPorts()];
    const found = new Map<string, KnownGroup>();
    for (const most of [1, ports.length]) {
      const missing = ids.filter((id) => !found.has(id));
      const holders = missing.flatMap((id) =>
        ports.filter((port) => port.security_groups?.includes(id)).slice(0, most),
      );
      if (holders.length === 0) break;
      const args = { devices: unique(holders.map(({ id }) => id)), call_version: "1.3" };
      const groups = await new ServerClient(this.context).call(
        Topic.CORE,
        "1.3",
        "security_group_info_for_devices",
        args,
        groupsSchema,
      );
      for (const id of missing) if (groups.has(id)) found.set(id, groups.get(id) as KnownGroup);
    }
    return found;
  }

  /**
   * Fetches the ports' groups, and keeps them fresh until `meanwhile` is done too. One that no port here was in could not
   * be kept fresh, and is fetched again.
   */
  async prepare(ports: readonly Port[], meanwhile: Promise<void>): Promise<void> {
    const inUse = new Set(groupsOf(this.localPorts()));
    const ids = groupsOf(ports);
    this.arriving.add(ports);
    try {
      await Promise.all([
        this.cache.reload(ids.filter((id) => !inUse.has(id) && this.cache.get(id))),
        this.cache.ensure(ids),
        meanwhile,
      ]);
    } finally {
      this.arriving.delete(ports);
    }
  }

  /**
   * The stateless groups. One without rules takes after the other groups of its ports, since a port cannot mix the two
   * kinds.
   */
  private statelessAmong(ports: readonly Port[]): Set<string> {
    const isStateless = (id: string): boolean => this.cache.get(id)?.stateful === false;
    const ids = groupsOf(ports.filter((port) => port.security_groups?.some(isStateless)));
    return new Set(ids.filter((id) => !this.cache.get(id)?.stateful));
  }

  describe(cloud: CloudBuilder): void {
    const ports = this.localPorts();
    const ids = groupsOf(ports);
    const stateless = this.statelessAmong(this.context.config.get(agentOpt.enforceStateless) ? ports : []);
    for (const id of ids)
      if (this.cache.get(id)?.isComplete === false)
        cloud.warn(`security_group ${id}: a rule or a member cannot be read, and allows nothing here`);
    const members = new Map<string, Member[]>();
    const known = ids.map((id) => this.cache.get(id));
    for (const [remote, list] of known.flatMap((group) => [...(group?.remotes ?? [])]))
      members.set(remote, [...(members.get(remote) ?? []), ...list]);
    const rules = known.flatMap((group) => group?.rules ?? []);
    const named = (id: string) => ({ id, name: "", source: "server" as const });

    cloud.add("security_group_rules", rules);
    cloud.add(
      "security_groups",
      unique([...ids, ...rules.flatMap((rule) => rule.remote_group_id ?? [])]).map((id) => ({
        ...named(id),
        stateful: !stateless.has(id),
        member_addresses: addressesOf(members.get(id)),
        member_pairs: widePairsOf(members.get(id)),
      })),
    );
    cloud.add(
      "address_groups",
      unique(rules.flatMap((rule) => rule.remote_address_group_id ?? [])).map((id) => ({
        ...named(id),
        addresses: screenAddresses(addressesOf(members.get(id)), cloud.faults.about("address_groups", id)),
      })),
    );
    this.cache.keep(ids.map(named));
  }
}
