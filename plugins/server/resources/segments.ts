import { sql } from "kysely";
import {
  type Config,
  isTunnelType,
  MAX_SEGMENT,
  type NetworkType,
  opt,
  quote,
  TUNNEL_OVERHEAD,
} from "nucleon/internal";
import { SYSTEM } from "../api/context.ts";
import { ApiError, conflict, invalid } from "../api/errors.ts";
import type { Context } from "../api/types.ts";
import { type SegmentRange, serverOpt } from "../options.ts";
import type { Network } from "../storage/tables.ts";
import { allOf, is } from "../storage/transaction.ts";

export const TYPE = "provider:network_type";
export const PHYSNET = "provider:physical_network";
export const SEGMENT = "provider:segmentation_id";

export type Provider = Pick<Network, typeof TYPE | typeof PHYSNET | typeof SEGMENT>;

const provider = (type: NetworkType, physnet: string | null, segment: number | null): Provider => ({
  [TYPE]: type,
  [PHYSNET]: physnet,
  [SEGMENT]: segment,
});

const IN_USE: Partial<Record<NetworkType, string>> = { flat: "FlatNetworkInUse", vlan: "VlanIdInUse" };

export function largestMtu(config: Config, type: NetworkType): number {
  if (type === "local") return 65535;
  const overhead = isTunnelType(type)
    ? TUNNEL_OVERHEAD[type] + (config.get(serverOpt.overlayVersion) === "6" ? 20 : 0)
    : 0;
  return config.get(opt.physnetMtu) - overhead;
}

/** The one after the highest in use, and the lowest gap once the range's end is reached. */
async function freeSegment(
  { db }: Context,
  type: NetworkType,
  { physnet, first, last }: SegmentRange,
): Promise<number | undefined> {
  if (first === undefined || last === undefined) return undefined;
  const segment = sql.ref<number>(SEGMENT);
  const inRange = allOf([is(TYPE, type), is(PHYSNET, physnet), sql`${segment} between ${first} and ${last}`]);
  const [top] = await db.select("networks", inRange, { order: [sql`${segment} desc`], limit: 1 });
  const next = (top?.[SEGMENT] ?? first - 1) + 1;
  if (next <= last) return next;
  const used = await db.query.selectFrom("networks").select(SEGMENT).where(inRange).orderBy(SEGMENT).execute();
  const gap = used.findIndex((row, index) => row[SEGMENT] !== first + index);
  return gap < 0 ? undefined : first + gap;
}

async function allocate(context: Context, types: readonly NetworkType[], physnet: string | null): Promise<Provider> {
  for (const type of types) {
    if (type === "local" || type === "flat") return provider(type, null, null);
    for (const range of context.config.get(serverOpt[type])) {
      const segment =
        (physnet ?? range.physnet) === range.physnet ? await freeSegment(context, type, range) : undefined;
      if (segment !== undefined) return provider(type, range.physnet, segment);
    }
  }
  throw new ApiError(503, "NoNetworkAvailable", `No ${types.join(" or ")} segment is free in the configured ranges.`);
}

function checkPhysnet(
  { config, caller }: Context,
  type: NetworkType,
  physnet: string | null,
  segment: number | null,
): void {
  if (type !== "flat" && type !== "vlan") {
    if (physnet !== null) throw invalid(`A ${type} network has no ${PHYSNET}.`);
  } else if (physnet === null) {
    if (type === "flat" || segment !== null) throw invalid(`A ${type} network needs ${PHYSNET}.`);
  } else if (caller !== SYSTEM) {
    // An imported file names its own physical networks and segments.
    const known =
      type === "flat" ? config.get(serverOpt.flatNetworks) : config.get(serverOpt.vlan).map((range) => range.physnet);
    if (!known.includes(physnet) && !known.includes("*"))
      throw invalid(
        `The physical network ${quote(physnet)} is not in ${(type === "flat" ? serverOpt.flatNetworks : serverOpt.vlan).key}.`,
      );
  }
}

/** Checks what was asked for, and allocates what was left out. */
export async function reserveSegment(
  context: Context,
  type: NetworkType | undefined,
  physnet: string | null,
  segment: number | null,
): Promise<Provider> {
  const { config, db } = context;
  if (type === undefined) {
    if (physnet !== null || segment !== null) throw invalid(`A physical network or a segment needs ${TYPE}.`);
    return allocate(context, config.get(serverOpt.tenantTypes), null);
  }
  if (!config.get(serverOpt.types).includes(type)) throw invalid(`${type} is not in ${serverOpt.types.key}.`);
  checkPhysnet(context, type, physnet, segment);
  const most = MAX_SEGMENT[type];
  if (segment !== null && segment > (most ?? 0))
    throw invalid(most ? `${SEGMENT} ends at ${most} for ${type}.` : `A ${type} network has no ${SEGMENT}.`);
  if (segment === null && type !== "flat") return allocate(context, [type], physnet);
  const holder = await db.first("networks", provider(type, physnet, segment));
  if (holder)
    throw conflict(
      IN_USE[type] ?? "TunnelIdInUse",
      `Network ${holder.id} already is ${[type, segment, physnet && `on ${physnet}`].filter(Boolean).join(" ")}.`,
    );
  return provider(type, physnet, segment);
}
