import { writeFileSync } from "node:fs";
import { Flags } from "@oclif/core";
import { BaseCommand, print, printJson, withInterruption } from "nucleon/internal";
import { type Controller, control } from "../slow-path/openflow.ts";
import { SlowPath } from "../slow-path/slow-path.ts";
import { ROUTER_BRIDGE, SLOW_PATH_CONTROLLER } from "../tables.ts";

const RECONNECT_MS = 200;

export class Serve extends BaseCommand {
  static override summary = `Send the ICMP errors and fragments of the routers on ${ROUTER_BRIDGE}.`;
  static override description = "`apply` starts and stops it by itself. It waits for a switch that is away.";
  static override examples = [`<%= config.bin %> <%= command.id %> --socket /run/openvswitch/${ROUTER_BRIDGE}.mgmt`];
  static override flags = {
    socket: Flags.string({ summary: "The bridge's management socket.", helpValue: "FILE", required: true }),
    "pid-file": Flags.string({ summary: "Write the process's id here.", helpValue: "FILE" }),
  };

  private last = "";

  /** Logs without repeats, so that a switch that stays down cannot fill the disk. */
  private say(event: string, message: string): void {
    if (message === this.last) return;
    this.last = message;
    const time = new Date().toISOString();
    if (this.shared("json")) printJson({ time, event, message });
    else print(`${time} ${event}: ${message}`);
  }

  async run(): Promise<void> {
    const { flags } = await this.input(Serve);
    const slowPath = new SlowPath();
    const controller: Controller = {
      id: SLOW_PATH_CONTROLLER,
      answer: (packet) => slowPath.answer(packet),
      onConnect: () => this.say("ready", `connected to ${flags.socket}`),
      warn: (message) => this.say("warning", message),
    };
    if (flags["pid-file"]) writeFileSync(flags["pid-file"], `${process.pid}\n`);
    await withInterruption(async (signal) => {
      while (!signal.aborted) {
        await control(flags.socket, controller, signal);
        if (!signal.aborted) await Bun.sleep(RECONNECT_MS);
      }
    });
  }
}
