/** Runs the tasks in order, and shows each as it goes. */
export type Progress = (tasks: readonly { title: string; run: () => Promise<void> }[]) => Promise<void>;

export const silently: Progress = async (tasks) => {
  for (const task of tasks) await task.run();
};
