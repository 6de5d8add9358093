// The metering agent's notifications. They are the same in Neutron 21 and 26.
import { type Count, sumOf } from "nucleon/internal";
import type { MeteringLabel } from "../../metering/index.ts";

/** What a label has counted on a router since its last report. */
export interface Usage extends Count {
  label: MeteringLabel;
  /** Absent for the last counts of several routers that left together. */
  router?: string;
  project: string;
  /** The time of that report, in seconds since 1970. */
  since: number;
}

export interface MeterNotification {
  event: string;
  payload: Record<string, unknown>;
}

/** What a notification is about: usages with the same fields are summed. Undefined leaves a usage out. */
type Subject = (usage: Usage) => Record<string, unknown> | undefined;

const PLAIN: Record<string, Subject> = {
  "l3.meter": ({ label, project }) => ({ label_id: label.id, project_id: project }),
};

const aboutLabel = ({ id, name, shared }: MeteringLabel, prefix = "") => ({
  resource_id: `${prefix}label-${id}`,
  label_id: id,
  label_name: name,
  label_shared: shared,
});

const GRANULAR: Record<string, Subject> = {
  "l3.meter.label": ({ label, project }) => ({ ...aboutLabel(label), project_id: label.shared ? "all" : project }),
  "l3.meter.label_project": ({ label, project }) => ({
    ...aboutLabel(label, `project-${project}-`),
    project_id: project,
  }),
  // As in Neutron, only a shared label's has a `router_id`.
  "l3.meter.label_router": ({ label, router, project }) =>
    router === undefined
      ? undefined
      : { ...aboutLabel(label, `router-${router}-`), project_id: project, ...(label.shared && { router_id: router }) },
  "l3.meter.router": ({ router, project }) =>
    router === undefined ? undefined : { resource_id: `router-${router}`, router_id: router, project_id: project },
  "l3.meter.project": ({ project }) => ({ resource_id: `project-${project}`, project_id: project }),
};

/** One report's notifications. `time` is that of the report, in seconds since 1970. */
export function meterNotifications(
  usages: readonly Usage[],
  { host, time, isGranular }: { host: string; time: number; isGranular: boolean },
): MeterNotification[] {
  return Object.entries(isGranular ? GRANULAR : PLAIN).flatMap(([event, subjectOf]) =>
    [...Map.groupBy(usages, (usage) => JSON.stringify(subjectOf(usage))).values()].flatMap((parts) => {
      const subject = subjectOf(parts[0] as Usage);
      if (!subject) return [];
      const { packets: pkts, bytes } = sumOf(parts);
      const since = parts.reduce((earliest, part) => Math.min(earliest, part.since), time);
      const period = { time: time - since, first_update: since, last_update: time };
      return { event, payload: { pkts, bytes, ...period, host, ...subject } };
    }),
  );
}
