import { derived, field as f, type Port, same, unique } from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import type { Endpoint } from "../messaging/transport.ts";
import { ResourceCache } from "../sync/resource-cache.ts";
import { groupsSchema, type KnownGroup } from "../wire/groups.ts";
import { identified, OBJECTS, type PortPush } from "../wire/objects.ts";
import { type Draft, forEach } from "./cloud/draft.ts";
import type { Row } from "./cloud/rows.ts";
import type { AgentContext } from "./context.ts";
import { broadcast, on } from "./handlers.ts";
import { pushEndpoints } from "./pushes.ts";
import { ServerClient } from "./server-client.ts";

const groupsOf = (ports: readonly Port[]): string[] => unique(ports.flatMap((port) => port.security_groups ?? []));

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

  /** `localPortsIn` gives up to `most` of this node's ports that are in a group. */
  constructor(
    private readonly context: AgentContext,
    private readonly localPortsIn: (group: string, most: number) => Port[],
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
    const ids = this.cache.busy;
    const changed = new Set(remotes);
    for (const [id, group] of this.cache.all)
      for (const remote of group.remotes.keys()) if (changed.has(remote)) ids.push(id);
    this.cache.refresh(ids);
  }

  /**
   * Fetches groups through their ports, as the call requires: first one port of each, then all, in case that one has
   * left.
   */
  private async fetch(ids: string[]): Promise<Map<string, KnownGroup>> {
    const arriving = [...this.arriving].flat();
    const found = new Map<string, KnownGroup>();
    for (const most of [1, Number.POSITIVE_INFINITY]) {
      const missing = ids.filter((id) => !found.has(id));
      const holders = missing.flatMap((id) =>
        [...arriving.filter((port) => port.security_groups?.includes(id)), ...this.localPortsIn(id, most)].slice(
          0,
          most,
        ),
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
    const ids = groupsOf(ports);
    this.arriving.add(ports);
    try {
      await Promise.all([
        this.cache.reload(ids.filter((id) => this.cache.get(id) && this.localPortsIn(id, 1).length === 0)),
        this.cache.ensure(ids),
        meanwhile,
      ]);
    } finally {
      this.arriving.delete(ports);
    }
  }

  readonly describe = forEach(
    () => this.cache.keys(),
    (_, id) => [{ kind: "group", id, known: this.cache.get(id) as KnownGroup }],
  );

  private readonly isFetched = derived((_: Draft, id: string) => this.cache.get(id) !== undefined);

  missingOf(draft: Draft, { security_groups = [] }: Port): Row[] {
    return security_groups.flatMap((id) => (this.isFetched(draft, id) ? [] : { kind: "missingGroup", id }));
  }
}
