import { ExitWatch } from "../daemons/exit-watch.ts";
import type { DaemonObject } from "../daemons/objects.ts";
import type { ProcessTable } from "../daemons/process-table.ts";
import { withoutWorkers } from "../daemons/processes.ts";
import { indexBy } from "../util/collections.ts";

/** Notices daemons that have died. The process table is asked only for those that are new, or have exited. */
export class DaemonWatch {
  /** By each daemon's folder. */
  private readonly running = new ExitWatch<string>();
  private daemons: readonly DaemonObject[] = [];
  private areAllWatched = true;

  constructor(private readonly processes: () => ProcessTable) {}

  follow(daemons: readonly DaemonObject[]): void {
    const isSame = (daemon: DaemonObject, index: number): boolean => daemon.folder === this.daemons[index]?.folder;
    if (daemons.length !== this.daemons.length || !daemons.every(isSame)) this.areAllWatched = false;
    this.daemons = daemons;
  }

  dead(): DaemonObject[] {
    const { running, daemons } = this;
    if (!running.prune() && this.areAllWatched) return [];
    const byFolder = indexBy(daemons, ({ folder }) => folder);
    for (const folder of running.keys()) if (!byFolder.has(folder)) running.delete(folder);
    let table: ProcessTable | undefined;
    for (const { argv, folder } of daemons) {
      if (running.has(folder)) continue;
      table ??= this.processes();
      const [leader] = withoutWorkers(table.find(argv[0], folder));
      if (leader) running.add(folder, leader.pid);
    }
    const dead = daemons.filter(({ folder }) => !running.has(folder));
    this.areAllWatched = dead.length === 0;
    return dead;
  }

  stop(): void {
    this.running.close();
  }
}
