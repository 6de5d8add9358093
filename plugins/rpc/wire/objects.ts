import { field as f, isCentralPort, isGuestPort, isRecord, type Network, type Port } from "nucleon/internal";
import * as z from "zod";
import type { ObjectType } from "./adapter.ts";
import { identity, label, listOf, or } from "./fields.ts";
import { type KnownPort, portSchema, withReferences } from "./resources.ts";

/** The pulled versions are the oldest that have every field in use. The pushed ones cover Neutron 21 to 26. */
export const OBJECTS = {
  Port: { name: "Port", pulled: "1.4", pushed: ["1.4", "1.7", "1.8", "1.9", "1.10"] },
  Network: { name: "Network", pulled: "1.0", pushed: ["1.0", "1.1", "1.2"] },
  Subnet: { name: "Subnet", pulled: "1.0", pushed: ["1.0", "1.1", "1.2"] },
  Agent: { name: "Agent", pulled: "1.0" },
  // Neutron cannot convert a deleted group to anything older.
  SecurityGroup: { name: "SecurityGroup", pushed: ["1.2", "1.5", "1.6"] },
  SecurityGroupRule: { name: "SecurityGroupRule", pushed: ["1.0", "1.2", "1.3"] },
  AddressGroup: { name: "AddressGroup", pushed: ["1.0", "1.2"] },
} as const satisfies Record<string, Partial<ObjectType>>;

/** Unwraps oslo versioned objects, and keeps each one's class as `object_name`. */
export function unwrapped(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(unwrapped);
  const data = isRecord(value) ? value["versioned_object.data"] : undefined;
  if (!isRecord(value) || !isRecord(data)) return value;
  const fields = Object.entries(data).map(([name, item]) => [name, unwrapped(item)]);
  return { ...Object.fromEntries(fields), object_name: value["versioned_object.name"] };
}

/** A mapping that may come as JSON text. */
const embedded = <T>(schema: z.ZodType<T, unknown>): z.ZodType<T, unknown> =>
  z.preprocess((value) => {
    try {
      return (typeof value === "string" ? JSON.parse(value) : value) ?? {};
    } catch {
      return {};
    }
  }, schema);

export interface Segment {
  /** Its UUID, by which subnets name it. */
  key: string;
  type: string;
  physnet: string | null;
  id: number | null;
}

const segmentSchema = z
  .object({
    id: label,
    network_type: label,
    physical_network: f.orNull(f.text),
    segmentation_id: f.orNull(f.integer(0, 2 ** 32 - 1)),
  })
  .transform(
    (row): Segment => ({ key: row.id, type: row.network_type, physnet: row.physical_network, id: row.segmentation_id }),
  );

const security = or(z.object({ port_security_enabled: f.boolean }), { port_security_enabled: true });

export interface PulledNetwork {
  fields: Omit<Network, `provider:${string}` | "router:external">;
  segments: Segment[];
}

/** A Network object. `admin_state_up` and `dns_domain` are ignored, as by Neutron's OVS agent. */
export const networkObject = withReferences("networks", {
  ...identity,
  mtu: or(f.integer(0, 65535), 0),
  shared: or(f.boolean, false),
  security,
  segments: listOf(segmentSchema),
}).transform(
  ({ segments, security, mtu, ...fields }): PulledNetwork => ({
    fields: { ...fields, ...security, admin_state_up: true, mtu: mtu || 1500, source: "server" },
    segments,
  }),
);

export interface PulledPort extends KnownPort {
  /** The segment that each of its bindings ends in, by host. */
  segments: Map<string, Segment>;
  /** The hosts of the INACTIVE bindings that are ready for it. Only those hosts heed them, since failed migrations leave some behind. */
  standbyHosts: string[];
  /** The one of them that its active binding names, which is where Neutron binds its subports. */
  migratingTo?: string;
  /** The hosts on which it is up. */
  activeOn: string[];
  /** Under our server, of a port that fails over with an HA router: its hosts, and whether each has reported it up. */
  carriers: Map<string, boolean>;
  /** Its binding names a trunk's bridge. */
  isTrunkParent: boolean;
}

const binding = z.object({
  host: label,
  status: label,
  vif_type: label,
  profile: embedded(z.object({ migrating_to: label })).optional(),
  vif_details: embedded(z.object({ bridge_name: label })).optional(),
});

const isUnbound = ({ vif_type }: z.output<typeof binding>): boolean => ["unbound", "binding_failed"].includes(vif_type);

/** The port with a second host. Nova leaves the new host's name in the profile of a port that has arrived. */
export function migratingTo(port: Port, migrating_to = ""): Port {
  const host = port["binding:host_id"];
  const isMigrating = isGuestPort(port) && host !== "" && migrating_to !== "" && migrating_to !== host;
  return isMigrating ? { ...port, "binding:profile": { migrating_to } } : port;
}

const portParts = z.looseObject({
  status: label,
  device_owner: label,
  bindings: listOf(binding),
  distributed_bindings: listOf(binding),
  binding_levels: listOf(z.object({ host: label, level: z.number(), segment: segmentSchema.nullish() })),
  security,
  dns: z.object({ dns_name: z.string().nullish() }).nullish(),
});

export const portObject = portParts.transform((parts, context): PulledPort => {
  const active = parts.bindings.find(({ status }) => status === "ACTIVE");
  const body = portSchema.safeParse({
    ...parts,
    ...parts.security,
    ...parts.dns,
    "binding:host_id": active?.host,
    "binding:vif_type": active?.vif_type,
    security_groups: parts.security_group_ids,
    extra_dhcp_opts: parts.dhcp_options,
  });
  if (!body.success) {
    for (const { path, message } of body.error.issues)
      context.issues.push({ code: "custom", input: parts, path, message });
    return z.NEVER;
  }
  const levels = parts.binding_levels.sort((a, b) => a.level - b.level);
  const isUp = parts.status === "ACTIVE" || parts.status === "BUILD";
  return {
    ...body.data,
    port: migratingTo(body.data.port, active?.profile?.migrating_to),
    segments: new Map(levels.flatMap(({ host, segment }) => (segment ? [[host, segment]] : []))),
    standbyHosts: parts.bindings.flatMap((one) => (one === active || isUnbound(one) ? [] : one.host)),
    migratingTo: active?.profile?.migrating_to || undefined,
    activeOn: [
      ...(active?.host && isUp ? [active.host] : []),
      ...parts.distributed_bindings.filter(({ status }) => status === "ACTIVE").map(({ host }) => host),
    ],
    carriers: new Map(
      isCentralPort(parts) && active?.vif_type !== "distributed"
        ? parts.distributed_bindings.map(({ host, status }) => [host, status === "ACTIVE"])
        : [],
    ),
    isTrunkParent: Boolean(active?.vif_details?.bridge_name.startsWith("tbr-")),
  };
});

export const agentObject = z.object({
  host: label,
  configurations: embedded(z.object({ tunneling_ip: f.orNull(f.ip) })),
});

export const identified = z.object({ id: f.id });

const membership = z.object({
  id: f.id,
  revision_number: or(z.number(), 0),
  bindings: or(z.array(binding.pick({ profile: true })), []),
  security_group_ids: listOf(f.id),
  mac_address: label,
  fixed_ips: listOf(z.object({ ip_address: label })),
  allowed_address_pairs: listOf(z.object({ ip_address: label, mac_address: label })),
});

/** A pushed port. Only its group membership and whether it migrates are parsed, since every node gets every port. `whole` is the raw object. */
export const portPush = z
  .preprocess((whole) => ({ port: whole, whole }), z.object({ port: membership, whole: z.unknown() }))
  .transform(({ port: { bindings, ...port }, whole }) => ({
    ...port,
    isMigrating: bindings.some(({ profile }) => profile?.migrating_to),
    whole,
  }));

export type PortPush = z.output<typeof portPush>;
