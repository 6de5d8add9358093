import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Flags } from "@oclif/core";
import {
  Config,
  type Engine,
  type Node,
  NodeCommand,
  NucleonError,
  print,
  printJson,
  withInterruption,
} from "nucleon/internal";
import { startMetadataAgent } from "../agent.ts";
import { instanceIn } from "../callers.ts";
import { agentSettings, offersMetadata } from "../options.ts";

/**
 * The stored node, reread when the model or an ini file with a secret changes. It takes no lock, so no guest waits for
 * an apply.
 */
function following(engine: Engine): () => Node {
  let known: { node: Node; files: string[]; stamp: string } | undefined;
  const stampOf = (files: readonly string[]): string =>
    files.map((file) => statSync(file, { throwIfNoEntry: false, bigint: true })?.ctimeNs).join();
  return () => {
    const files = known?.files ?? [];
    const stamp = stampOf(files);
    if (known?.stamp === stamp) return known.node;
    const model = engine.store.model();
    const secrets = model.settings.flatMap(({ value, origin }) => (value === undefined ? origin : []));
    const node = engine.nodeOf({ model, config: new Config(model.settings) });
    known = { node, stamp, files: [join(engine.store.dir, "model.json"), ...secrets] };
    return node;
  };
}

export class Serve extends NodeCommand {
  static override summary = "Run the agent that all metadata proxies of this node share.";
  static override description = "`apply` starts and stops it by itself. It follows the stored state.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];
  static override flags = { "pid-file": Flags.string({ summary: "Write the process's id here.", helpValue: "FILE" }) };

  private say(event: string, message: string): void {
    const time = new Date().toISOString();
    if (this.shared("json")) printJson({ time, event, message });
    else print(`${time} ${event}: ${message}`);
  }

  async run(): Promise<void> {
    const { flags } = await this.input(Serve);
    const node = following(this.engine);
    if (node().model.serverDriven || !offersMetadata(node()))
      throw new NucleonError(
        "usage",
        "the stored state gives this agent nothing to do",
        "Apply a cloud file that sets nova_metadata_host. Under a Neutron server, use `rpc listen --agents metadata`.",
      );
    // Limit the log, so that a VM that asks in a loop cannot fill the disk.
    let quietUntil = 0;
    const warn = (message: string): void => {
      if (performance.now() < quietUntil) return;
      quietUntil = performance.now() + 10_000;
      this.say("warning", message);
    };
    await withInterruption(async (signal) => {
      const agent = await startMetadataAgent({
        settings: () => agentSettings(node()),
        findInstance: (caller) => instanceIn(node(), caller),
        warn,
      });
      try {
        if (flags["pid-file"]) writeFileSync(flags["pid-file"], `${process.pid}\n`);
        this.say("ready", `listening on ${agentSettings(node()).socket}`);
        if (!signal.aborted) await once(signal, "abort");
      } finally {
        await agent.stop();
      }
    });
  }
}
