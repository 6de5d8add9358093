// The pure rules of conntrack helpers, for the file, the API and RPC alike.
import { type CloudReader, type Fault, fault, limitFaults, quote, unique } from "nucleon/internal";
import { CATALOGUE, helpersNamed } from "./catalogue.ts";
import type { ConntrackHelper } from "./resources.ts";

/** Of one router. */
export const MOST_HELPERS = 256;

type Pair = Pick<ConntrackHelper, "helper" | "protocol">;

/** Against those of the `offered` helpers that have its name, which are `named`. */
export function choiceFaults({ helper, protocol }: Pair, named: readonly Pair[], offered: readonly Pair[]): Fault[] {
  if (named.length === 0) {
    const hint = `Choose one of: ${unique(offered.map((one) => one.helper)).join(", ") || "none is allowed"}.`;
    return [
      fault(["helper"], `${quote(helper)} is not one of the helpers on offer`, hint, "ConntrackHelperNotAllowed"),
    ];
  }
  if (named.some((one) => one.protocol === protocol)) return [];
  const hint = `Use ${named.map((one) => one.protocol).join(" or ")}.`;
  return [fault(["protocol"], `the helper ${helper} does not take ${protocol}`, hint, "InvalidProtocolForHelper")];
}

export function* helperFaults(helper: ConntrackHelper, cloud: CloudReader): Iterable<Fault> {
  yield* choiceFaults(helper, helpersNamed(helper.helper), CATALOGUE);
  const siblings = cloud.where("conntrack_helpers", "router_id", helper.router_id).filter(({ id }) => id !== helper.id);
  const tooMany = `has more conntrack helpers than the limit of ${MOST_HELPERS}`;
  yield* limitFaults(["router_id"], siblings.length + 1, MOST_HELPERS, tooMany, "Remove some of them.");
  const rival = siblings.find(({ protocol, port }) => protocol === helper.protocol && port === helper.port);
  if (rival)
    yield fault(
      ["port"],
      `${helper.protocol} port ${helper.port} already has the helper ${rival.helper}`,
      "A connection has one helper.",
      "BadRequest",
    );
}
