import { type Count, type Engine, isRecord, memo, sumOf } from "nucleon/internal";
import { type LabelReading, readMeters } from "../../metering/index.ts";
import type { AgentContext } from "./context.ts";
import { agentOpt } from "./options.ts";

interface RouterMark extends Count {
  project: string;
}

/** Where a label's counters stood at its last notification. */
export interface Mark {
  /** Seconds since 1970. */
  time: number;
  routers: Record<string, RouterMark>;
  /** What routers that had left by then had counted. */
  earlier: Count;
}

export const MARKS_FILE = "metering";
const isMarks = (value: unknown): value is Record<string, Mark> =>
  isRecord(value) && Object.values(value).every((mark) => isRecord(mark) && isRecord(mark.routers));

const NOTHING = sumOf([]);
const seconds = (): number => Math.floor(Date.now() / 1000);
const less = (count: Count, other: Count): Count => ({
  packets: Math.max(count.packets - other.packets, 0),
  bytes: Math.max(count.bytes - other.bytes, 0),
});

/** What a label has counted for each project since the mark, and the next mark. */
export function usageSince(
  mark: Mark,
  reading: LabelReading,
  projectOf: (routerId: string) => string,
): { usage: Map<string, Count>; next: Omit<Mark, "time"> } {
  const parts = new Map<string, Count[]>();
  const routers: Mark["routers"] = {};
  for (const { id, packets, bytes } of reading.routers) {
    const now = { project: projectOf(id), packets, bytes };
    const before = mark.routers[id] ?? { ...now, ...NOTHING };
    const hasFallen = packets < before.packets;
    // A counter that fell was reset, unless it only could not be read.
    const isUnread = hasFallen && reading.missing.length > 0;
    routers[id] = isUnread ? before : now;
    memo(parts, now.project, () => []).push(isUnread ? NOTHING : less(now, hasFallen ? NOTHING : before));
  }
  const earlier = less(reading, sumOf(reading.routers));
  const left = Object.entries(mark.routers).flatMap(([id, router]) => (id in routers ? [] : router));
  const last = less(earlier, sumOf([mark.earlier, ...left]));
  if (last.packets > 0) memo(parts, left[0]?.project ?? reading.label.project_id ?? "", () => []).push(last);
  return {
    usage: new Map([...parts].map(([project, counts]) => [project, sumOf(counts)])),
    next: { routers, earlier },
  };
}

/** Sends `l3.meter`. The counters are never reset and the marks are stored, so no restart or outage loses a count. */
export class MeterReports {
  private readonly since = seconds();

  /** `trustsMarks` is false on a node that was not under a server, whose stored marks are of deleted counters. */
  constructor(
    private readonly context: AgentContext,
    private readonly engine: Engine,
    private trustsMarks: boolean,
  ) {}

  async send(projectOf: (routerId: string) => string): Promise<void> {
    const { config, host, notifications } = this.context;
    const { store } = this.engine;
    if (!config.get(agentOpt.notificationDrivers).some((driver) => driver.includes("messaging"))) return;
    const readings = await this.engine.inspect({ config: {} }, true, (node, access) =>
      readMeters(node, access, store.ledger()),
    );
    const stored = (this.trustsMarks && store.read(MARKS_FILE, isMarks)) || {};
    const marks = Object.fromEntries(
      Object.entries(stored).filter(([id]) => readings.some((one) => one.label.id === id)),
    );
    const time = seconds();
    try {
      for (const reading of readings) {
        const label_id = reading.label.id;
        const mark = marks[label_id] ?? { time: this.since, routers: {}, earlier: NOTHING };
        const { usage, next } = usageSince(mark, reading, projectOf);
        const period = { time: time - mark.time, first_update: mark.time, last_update: time };
        for (const [project_id, { packets: pkts, bytes }] of usage)
          for (const topic of config.get(agentOpt.notificationTopics))
            await notifications.notify({
              topic,
              publisher: `metering.${host}`,
              event: "l3.meter",
              payload: { pkts, bytes, ...period, host, label_id, project_id },
            });
        marks[label_id] = { time, ...next };
      }
    } finally {
      store.write(MARKS_FILE, Object.keys(marks).length > 0 ? marks : undefined);
      this.trustsMarks = true;
    }
  }
}
