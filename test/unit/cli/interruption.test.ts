import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";

const MODULE = fileURLToPath(new URL("../../../src/cli/interruption.ts", import.meta.url));

/** Signals are the whole process's, so each case has a process of its own. */
const inProcess = (script: string) =>
  execa(process.execPath, ["--eval", `const { withInterruption } = await import(process.env.MODULE); ${script}`], {
    env: { MODULE },
    reject: false,
  });

test("a signal just after the work does not cut off its report", async () => {
  const run = await inProcess(`
    await withInterruption(async () => {});
    process.kill(process.pid, "SIGINT");
    console.log("reported");`);
  expect(run).toMatchObject({ exitCode: 0, stdout: "reported" });
});

test("it still ends a process that lives on, also after several pieces of work", async () => {
  const run = await inProcess(`
    await withInterruption(async () => {});
    await withInterruption(async () => {});
    process.kill(process.pid, "SIGTERM");
    await Bun.sleep(30_000);`);
  expect(run.signal).toBe("SIGTERM");
});

test("a signal between two pieces of work stops the second, which has time to end", async () => {
  const run = await inProcess(`
    const first = await withInterruption(async (signal) => signal);
    process.kill(process.pid, "SIGTERM");
    while (!first.aborted) await Bun.sleep(1);
    console.log(await withInterruption((signal) => Bun.sleep(1100).then(() => signal.reason.message)));`);
  expect(run).toMatchObject({ exitCode: 0, stdout: "interrupted by SIGTERM" });
});
