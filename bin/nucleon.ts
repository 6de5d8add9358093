import pjson from "../package.json" with { type: "json" };
import { becomesDue } from "../src/engine/timer-wait.ts";
import { tuneRuntime } from "../src/loop/runtime.ts";

const typed = process.argv.slice(2);
tuneRuntime(typed);
// Ansible runs a binary module with one word: the path of the file "args" in its temporary folder.
const argv = typed.length === 1 && typed[0]?.endsWith("/args") ? ["ansible", "module", "nucleon", ...typed] : typed;

const timerDir = /^rollback --when-due --state-dir=(.*)$/s.exec(argv.join(" "))?.[1];

// Scripts ask for the version often, and it needs none of the rest.
if (argv.length === 1 && argv[0] === "--version") {
  console.log(`${pjson.name}/${pjson.version} ${process.platform}-${process.arch}`);
} else if (timerDir === undefined || (await becomesDue(timerDir))) {
  const [{ main }, { builtInPlugins }] = await Promise.all([import("../src/cli/main.ts"), import("./plugins.ts")]);
  await main(argv, pjson, builtInPlugins);
}
