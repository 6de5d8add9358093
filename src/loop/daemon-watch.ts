import type { DaemonObject } from "../daemons/objects.ts";
import { ProcessTable, withoutWorkers } from "../daemons/processes.ts";
import { errnoOf } from "../errors.ts";

type Watched = Pick<DaemonObject, "id" | "netns" | "folder"> & { program: string };

function exists(pid: number | undefined): boolean {
  try {
    return pid !== undefined && process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}

/** Notices daemons that have died. The process table is read only when a known pid is gone. */
export class DaemonWatch {
  private watched: Watched[] = [];
  private pids = new Map<string, number | undefined>();

  follow(daemons: readonly DaemonObject[]): void {
    this.watched = daemons.map(({ id, netns, folder, argv }) => ({ id, netns, folder, program: argv[0] }));
  }

  dead(): Watched[] {
    if (this.watched.every(({ folder }) => exists(this.pids.get(folder)))) return [];
    const table = new ProcessTable();
    this.pids = new Map(
      this.watched.map(({ program, folder }) => [folder, withoutWorkers(table.find(program, folder))[0]?.pid]),
    );
    return this.watched.filter(({ folder }) => this.pids.get(folder) === undefined);
  }
}
