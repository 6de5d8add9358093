import { familyOf, overlaps } from "nucleon/internal";
import { meteringLabelKind, meteringRuleKind } from "../../metering/index.ts";
import { fixed, identified, named, uuid } from "../api/attributes.ts";
import { conflict, invalid } from "../api/errors.ts";
import { lookUp, pick, resource } from "../api/resource.ts";
import { METERING_LABEL, METERING_RULE } from "./kinds.ts";

const { shape } = meteringRuleKind.schema();

export const meteringLabels = resource({
  ...METERING_LABEL,
  path: "metering/metering-labels",
  adminWrites: true,
  attributes: { ...named, shared: fixed(meteringLabelKind.schema().shape.shared, { invalid: "InvalidInput" }) },
  create: ({ db }, values, base) => db.insert("metering_labels", { ...base, ...pick(values, "name", "shared") }),
  async remove({ db }, label) {
    await db.deleteAll("metering_label_rules", { metering_label_id: label.id });
    await db.delete("metering_labels", label);
  },
});

export const meteringLabelRules = resource({
  ...METERING_RULE,
  path: "metering/metering-label-rules",
  adminWrites: true,
  attributes: {
    ...identified,
    project_id: { ...named.project_id, hidden: true },
    tenant_id: { ...named.tenant_id, hidden: true },
    metering_label_id: fixed(uuid),
    direction: fixed(shape.direction),
    excluded: fixed(shape.excluded, { invalid: "InvalidInput" }),
    source_ip_prefix: fixed(shape.source_ip_prefix),
    destination_ip_prefix: fixed(shape.destination_ip_prefix),
    remote_ip_prefix: fixed(shape.remote_ip_prefix),
  },

  async create(context, values, base) {
    const { remote_ip_prefix: remote } = values;
    const scope = pick(values, "metering_label_id", "direction", "excluded");
    if (Boolean(remote) === Boolean(values.source_ip_prefix ?? values.destination_ip_prefix))
      throw invalid("A rule has source_ip_prefix, destination_ip_prefix or both, or else remote_ip_prefix alone.");
    const { source_ip_prefix: source, destination_ip_prefix: destination } = values;
    if (source && destination && familyOf(source) !== familyOf(destination))
      throw invalid(`${source} and ${destination} are of different IP versions.`);
    await lookUp(context, METERING_LABEL, values.metering_label_id);
    const clash = (await context.db.all("metering_label_rules", scope)).find(
      (other) => remote && other.remote_ip_prefix && overlaps(other.remote_ip_prefix, remote),
    );
    if (clash) throw conflict("MeteringLabelRuleOverlaps", `${remote} overlaps the label's rule ${clash.id}.`);
    return context.db.insert("metering_label_rules", {
      ...base,
      ...scope,
      ...pick(values, "source_ip_prefix", "destination_ip_prefix", "remote_ip_prefix"),
    });
  },
  remove: ({ db }, rule) => db.delete("metering_label_rules", rule),
});
