// A QoS policy on the command line. It has at most one rule of a type each way, so each rule is a flag.
import {
  descriptionFlag,
  type Editing,
  type FieldFlag,
  type Fields,
  field as f,
  fieldOf,
  idFlag,
  invalidInput,
  type Locator,
} from "nucleon/internal";
import * as z from "zod";
import type { Direction, QosPolicy, QosRule, RuleType } from "./resources.ts";
import { DIRECTIONS, MOST_DSCP, MOST_RATE } from "./rule-types.ts";
import { ruleOf } from "./rules.ts";

/** The flag of one of a rule's fields. */
interface ValueFlag {
  name: string;
  field: string;
  unit: string;
  summary: string;
}

interface RuleFlags {
  type: RuleType;
  direction?: Direction | "any";
  /** The rule stands and falls with this value. */
  value: ValueFlag;
  burst?: ValueFlag;
}

const VERBS = { egress: "send", ingress: "receive", any: "send and receive" };

function limitFlags(direction: Direction): RuleFlags[] {
  const limit = (type: RuleType, unit: string, burst: string, [words, burstUnit]: [string, string]): RuleFlags => ({
    type,
    direction,
    value: {
      name: `${direction}_${unit}`,
      field: `max_${unit}`,
      unit: unit.toUpperCase(),
      summary: `The most that a guest may ${VERBS[direction]}, in ${words} a second; none removes the limit.`,
    },
    burst: {
      name: `${direction}_${burst}`,
      field: `max_burst_${unit}`,
      unit: burstUnit,
      summary: `The ${words} that it may ${VERBS[direction]} at once; by default a quarter of a second's worth.`,
    },
  });
  return [
    limit("bandwidth_limit", "kbps", "burst", ["kilobits", "KBITS"]),
    limit("packet_rate_limit", "kpps", "burst_kpps", ["thousands of packets", "KPACKETS"]),
  ];
}

const minimumFlags = (type: RuleType, unit: string, words: string) => (direction: Direction | "any") => ({
  type,
  direction,
  value: {
    name: direction === "any" ? `min_${unit}` : `min_${direction}_${unit}`,
    field: `min_${unit}`,
    unit: unit.toUpperCase(),
    summary: `The ${words} a second that are reserved for a guest to ${VERBS[direction]}; none removes the rule.`,
  },
});

const RULES: readonly RuleFlags[] = [
  ...DIRECTIONS.flatMap(limitFlags),
  ...DIRECTIONS.map(minimumFlags("minimum_bandwidth", "kbps", "kilobits")),
  ...([...DIRECTIONS, "any"] as const).map(minimumFlags("minimum_packet_rate", "kpps", "thousands of packets")),
  {
    type: "dscp_marking",
    value: {
      name: "dscp",
      field: "dscp_mark",
      unit: "MARK",
      summary: "The mark on what a guest sends, from 0 to 63; none removes it.",
    },
  },
];

/** An absent flag keeps the stored value, and null removes it. */
function ruleFrom(
  { type, direction, value, burst }: RuleFlags,
  flags: Fields,
  at: Locator,
  stored: readonly QosRule[],
) {
  const old = ruleOf(stored, type, direction);
  const chosen = ({ name, field }: ValueFlag): unknown =>
    flags[name] === undefined ? old && fieldOf(old, field) : flags[name];
  if (typeof chosen(value) === "number")
    return [
      {
        type,
        ...(direction && { direction }),
        [value.field]: chosen(value),
        ...(burst && { [burst.field]: chosen(burst) ?? 0 }),
      },
    ];
  if (burst && flags[burst.name])
    throw invalidInput(
      at([burst.name]),
      `there is no ${direction} limit`,
      `Give --${value.name.replace("_", "-")} too.`,
    );
  return [];
}

function fields(flags: Fields, at: Locator, existing?: QosPolicy): Fields {
  const { name, id, description } = flags;
  return { name, id, description, rules: RULES.flatMap((rule) => ruleFrom(rule, flags, at, existing?.rules ?? [])) };
}

const flagOf = ({ name, field, unit, summary }: ValueFlag): [string, FieldFlag] => [
  name,
  {
    summary,
    helpValue: `${unit}|none`,
    schema: () =>
      z.preprocess(
        (value) => (value === "none" ? null : value),
        f.integer(0, field === "dscp_mark" ? MOST_DSCP : MOST_RATE).nullable(),
      ),
  },
];

/** There is no flag for `is_default`: which networks took the policy would depend on the order of commands. */
export const policyEditing: Editing<QosPolicy> = {
  summary: "Add a QoS policy, or change its rules.",
  examples: [
    "bronze --egress-kbps 10000 --ingress-kbps 20000 --dscp 10",
    "gold --min-egress-kbps 100000 --ingress-kpps 50",
    "bronze --ingress-kbps none",
  ],
  flags: {
    ...Object.fromEntries(RULES.flatMap(({ value, burst }) => (burst ? [value, burst] : [value])).map(flagOf)),
    description: descriptionFlag,
    id: idFlag,
  },
  fields,
};
