import { type Progress, silently } from "../engine/progress.ts";
import { onOneLine } from "../util/text.ts";
import { isCapable, printToStderr } from "./output.ts";

const withSpinners: Progress = async (tasks) => {
  if (tasks.length === 0) return;
  const { Listr, PRESET_TIMER } = await import("listr2");
  const list = new Listr(
    tasks.map(({ title, run }) => ({ title: onOneLine(title), task: run })),
    {
      // Ctrl-C is the engine's, which must undo before the process ends.
      registerSignalListeners: false,
      rendererOptions: { timer: PRESET_TIMER, showErrorMessage: false },
    },
  );
  await list.run();
};

const asPlainLines: Progress = async (tasks) => {
  for (const { title, run } of tasks) {
    printToStderr(title);
    await run();
  }
};

/** A serial console, or a terminal that a script made, may have no width, and cannot be redrawn. */
export const progressFor = (json: boolean): Progress =>
  json ? silently : isCapable(process.stdout) && process.stdout.columns > 0 ? withSpinners : asPlainLines;
