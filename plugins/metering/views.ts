import { type KindView, nameOf } from "nucleon/internal";
import type { MeteringLabel, MeteringLabelRule } from "./resources.ts";
import { rulesOf } from "./rules.ts";

export const labelView: KindView<MeteringLabel> = {
  topic: "meter",
  noun: "metering label",
  example: "internet",
  columns: {
    name: nameOf,
    "counts on": ({ shared, project_id }) => (shared || !project_id ? "all routers" : `project ${project_id}`),
    rules: (label, node) => rulesOf(node, label).length,
    source: ({ source }) => source,
  },
};

export const ruleView: KindView<MeteringLabelRule> = {
  topic: "meter:rule",
  noun: "metering rule",
  example: "ID",
  columns: {
    label: ({ metering_label_id: id }, node) => nameOf(node.get("metering_labels", id)),
    direction: ({ direction }) => direction,
    source: ({ source_ip_prefix }) => source_ip_prefix,
    destination: ({ destination_ip_prefix }) => destination_ip_prefix,
    remote: ({ remote_ip_prefix }) => remote_ip_prefix,
    effect: ({ excluded }) => (excluded ? "exclude" : "count"),
    id: ({ id }) => id,
  },
};
