// The runtime's settings for a daemon. It reads them only from the environment, and only as it starts.

const DAEMON_ENVIRONMENT = {
  /** The last tier of the compiler takes a quarter of a pass's CPU time, and saves less than that. */
  BUN_JSC_useFTLJIT: "0",
  /** It would collect garbage each second for half a minute after a pass. The loop gives memory back by itself. */
  BUN_GC_TIMER_DISABLE: "1",
};

const runsLoop = (argv: readonly string[]): boolean =>
  argv.includes("--watch") || argv.includes("--with-agents") || (argv[0] === "rpc" && argv[1] === "listen");

/** Such a descriptor would be closed. */
const namesDescriptor = (word: string): boolean => /\/fd\/\d/.test(word);

/** Has a daemon's binary start again with its settings, as the same process. Its children do not inherit them. */
export function tuneRuntime(argv: readonly string[]): void {
  if (!runsLoop(argv) || argv.some(namesDescriptor) || !Bun.isStandaloneExecutable) return;
  const names = Object.keys(DAEMON_ENVIRONMENT);
  if (names.some((name) => process.env[name] === undefined))
    process.execve?.(process.execPath, [process.argv0, ...argv], { ...DAEMON_ENVIRONMENT, ...process.env });
  for (const name of names) delete process.env[name];
}
