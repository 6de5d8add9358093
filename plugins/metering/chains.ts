// Each label has two chains, with Neutron's names. One matches packets; the other counts them, and never changes.
import {
  chains,
  derived,
  type Family,
  type HostObject,
  indexBy,
  MAX_CHAIN_NAME,
  type Node,
  prefixOf,
  unique,
  Wrap,
} from "nucleon/internal";
import type { MeteringPoint } from "./points.ts";
import type { MeteringLabel } from "./resources.ts";
import { type Selector, selectorsOf } from "./rules.ts";

const ID_LENGTH = MAX_CHAIN_NAME - `${Wrap.METERING}-l-`.length;

const matching = ({ id }: MeteringLabel): string => `r-${id.slice(0, ID_LENGTH)}`;
const counting = ({ id }: MeteringLabel): string => `l-${id.slice(0, ID_LENGTH)}`;

export const countingChain = (label: MeteringLabel): string => `${Wrap.METERING}-${counting(label)}`;

export const checkChainNames = derived((node: Node): void => {
  const labels = node.cloud.metering_labels;
  const first = indexBy(labels.toReversed(), counting);
  for (const label of labels) {
    const other = first.get(counting(label));
    if (other && other !== label)
      node.refuse(
        "metering_labels",
        label,
        ["id"],
        `${label.id} shares its first ${ID_LENGTH} characters with ${other.id}, so the two would count as one`,
        "Change one of the two ids.",
      );
  }
});

/** One selector as a rule. It uses goto, so that a packet counts once however many of the label's rules match. */
function ruleText(
  label: MeteringLabel,
  device: string,
  { direction, source, destination, excluded }: Selector,
): string {
  const prefix = (flag: string, cidr?: string): string[] => (cidr && prefixOf(cidr) > 0 ? [flag, cidr] : []);
  return [
    ...prefix("-s", source),
    ...prefix("-d", destination),
    `${direction === "egress" ? "-o" : "-i"} ${device}`,
    excluded ? "-j RETURN" : `-g ${countingChain(label)}`,
  ].join(" ");
}

export function* chainsAt(
  node: Node,
  { router, labels, netns, device }: MeteringPoint,
  family: Family,
): Iterable<HostObject> {
  const set = { netns, wrap: Wrap.METERING, owner: `router ${router.name}` };
  for (const label of labels)
    yield* chains(set, family, "filter", {
      FORWARD: [`-j $${matching(label)}`],
      [matching(label)]: device
        ? unique(selectorsOf(node, label, family).map((one) => ruleText(label, device, one)))
        : [],
      [counting(label)]: [""],
    });
}
