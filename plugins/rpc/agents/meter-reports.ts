import { type Count, type Engine, isRecord, sumOf } from "nucleon/internal";
import { type LabelReading, readMeters } from "../../metering/index.ts";
import type { AgentContext } from "./context.ts";
import { type MeterNotification, meterNotifications, type Usage } from "./meter-notifications.ts";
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

/** The marks by label, and the notifications that have moved them but are not sent yet. */
interface Reported {
  marks: Record<string, Mark>;
  unsent: MeterNotification[];
}

export const MARKS_FILE = "metering";
const isMarks = (value: unknown): value is Reported["marks"] =>
  isRecord(value) && Object.values(value).every((mark) => isRecord(mark) && isRecord(mark.routers));
const hasUnsent = (value: unknown): value is Reported =>
  isRecord(value) && Array.isArray(value.unsent) && isMarks(value.marks);
/** While everything is sent, the file holds only the marks. */
const isStored = (value: unknown): value is Reported | Reported["marks"] => hasUnsent(value) || isMarks(value);

const NOTHING = sumOf([]);
const seconds = (): number => Math.floor(Date.now() / 1000);
const less = (count: Count, other: Count): Count => ({
  packets: Math.max(count.packets - other.packets, 0),
  bytes: Math.max(count.bytes - other.bytes, 0),
});

/** What a label has counted on each router since the mark, and the next mark. */
export function usageSince(
  mark: Mark,
  reading: LabelReading,
  projectOf: (routerId: string) => string,
): { usages: Usage[]; next: Omit<Mark, "time"> } {
  const common = { label: reading.label, since: mark.time };
  const usages: Usage[] = [];
  const routers: Mark["routers"] = {};
  /** The routers whose marked counters are gone: they have left, or count in another place now. */
  const ended = new Map(Object.entries(mark.routers));
  for (const { id, packets, bytes } of reading.routers) {
    const now = { project: projectOf(id), packets, bytes };
    const before = mark.routers[id] ?? { ...now, ...NOTHING };
    // A counter that fell was reset, unless it only could not be read.
    const isUnread = packets < before.packets && reading.missing.length > 0;
    const isReset = packets < before.packets && !isUnread;
    routers[id] = isUnread ? before : now;
    if (!isReset) ended.delete(id);
    const count = isUnread ? NOTHING : less(now, isReset ? NOTHING : before);
    usages.push({ ...common, router: id, project: now.project, ...count });
  }
  const earlier = less(reading, sumOf(reading.routers));
  const last = less(earlier, sumOf([mark.earlier, ...ended.values()]));
  const [[id, first] = []] = ended;
  const project = first?.project ?? reading.label.project_id ?? "";
  if (last.packets > 0) usages.push({ ...common, router: ended.size === 1 ? id : undefined, project, ...last });
  return { usages, next: { routers, earlier } };
}

/**
 * Sends the metering notifications. The counters are never reset, and a report is stored with its marks before it is
 * sent. So no restart or outage loses a count, and the sums by label, router and project always agree.
 */
export class MeterReports {
  private readonly since = seconds();

  /** `trustsMarks` is false on a node that was not under a server, whose stored marks are of deleted counters. */
  constructor(
    private readonly context: AgentContext,
    private readonly engine: Pick<Engine, "store" | "inspect">,
    private trustsMarks: boolean,
  ) {}

  private load(): Reported {
    const stored = (this.trustsMarks && this.engine.store.read(MARKS_FILE, isStored)) || {};
    return hasUnsent(stored) ? stored : { marks: stored, unsent: [] };
  }

  private save({ marks, unsent }: Reported): void {
    const plain = Object.keys(marks).length > 0 ? marks : undefined;
    this.engine.store.write(MARKS_FILE, unsent.length > 0 ? { marks, unsent } : plain);
    this.trustsMarks = true;
  }

  private async measure(before: Reported["marks"], projectOf: (routerId: string) => string): Promise<Reported> {
    const { config, host } = this.context;
    const readings = await this.engine.inspect({ config: {} }, true, (node, access) =>
      readMeters(node, access, this.engine.store.ledger()),
    );
    const time = seconds();
    const marks: Reported["marks"] = {};
    const all = readings.flatMap((reading) => {
      const mark = before[reading.label.id] ?? { time: this.since, routers: {}, earlier: NOTHING };
      const { usages, next } = usageSince(mark, reading, projectOf);
      marks[reading.label.id] = { time, ...next };
      return usages;
    });
    return { marks, unsent: meterNotifications(all, { host, time, isGranular: config.get(agentOpt.granularMeters) }) };
  }

  private async flush({ marks, unsent }: Reported): Promise<void> {
    const { config, host, notifications } = this.context;
    let sent = 0;
    try {
      for (const notification of unsent) {
        for (const topic of config.get(agentOpt.notificationTopics))
          await notifications.notify({ topic, publisher: `metering.${host}`, ...notification });
        sent++;
      }
    } finally {
      if (sent > 0) this.save({ marks, unsent: unsent.slice(sent) });
    }
  }

  async send(projectOf: (routerId: string) => string): Promise<void> {
    if (!this.context.config.get(agentOpt.notificationDrivers).some((driver) => driver.includes("messaging"))) return;
    const stored = this.load();
    // Finish the last report first, so that no more than one piles up in an outage.
    await this.flush(stored);
    const report = await this.measure(stored.marks, projectOf);
    this.save(report);
    await this.flush(report);
  }
}
