// QoS policies as Neutron's QosPolicy objects.
import * as z from "zod";
import { identity, label, type Pulled, readable, type SwitchWire } from "../rpc/sdk.ts";
import type { QosPolicy, QosRule } from "./resources.ts";
import { RULE_TYPES, ruleFields, ruleTypes } from "./rule-types.ts";

/** A rule, or why it has no effect. A field that is null has its default. */
const ruleObject = z.looseObject({ object_name: label }).transform((object): QosRule | string => {
  const type = ruleTypes.find((one) => RULE_TYPES[one].object === object.object_name);
  if (!type) return `its ${object.object_name} is not supported`;
  const given = Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
  const { data } = z.object(ruleFields()[type]).safeParse(given);
  return data ? ({ type, ...data } as QosRule) : `its ${object.object_name} cannot be read`;
});

export const wire: SwitchWire<QosPolicy> = {
  agent: "ovs",
  // Pulled in the server's own version, since an older one would hide the rule types that it lacks.
  object: { name: "QosPolicy", pulled: null, pushed: ["1.8", "1.10"] },
  schema: z.object({ ...identity, rules: readable(ruleObject) }).transform(
    ({ rules, ...fields }): Pulled<QosPolicy> => ({
      resource: { ...fields, source: "server", rules: rules.items.filter((rule) => typeof rule !== "string") },
      warnings: [
        ...(rules.isComplete ? [] : ["a rule cannot be read"]),
        ...rules.items.filter((rule) => typeof rule === "string"),
      ].map((text) => `qos_policy ${fields.id}: ${text}, and has no effect here`),
    }),
  ),
};
