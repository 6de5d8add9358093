import { Flags } from "@oclif/core";
import { NodeCommand } from "nucleon/internal";
import { DRAWINGS } from "../drawings.ts";
import { Legend } from "../legend.ts";
import { topologyOf } from "../topology.ts";

export class Topology extends NodeCommand {
  static override summary = "Draw the node: its bridges, ports, namespaces, guests and tunnels.";
  static override examples = [
    "<%= config.bin %> <%= command.id %>",
    "<%= config.bin %> <%= command.id %> --format dot | dot -Tsvg > node.svg",
  ];
  static override flags = {
    format: Flags.option({
      summary: "How to draw it.",
      options: ["tree", "mermaid", "dot"] as const,
      default: "tree",
    })(),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Topology);
    await this.live((node) => {
      const topology = topologyOf(new Legend(node, this.engine.features));
      this.show(topology, () => DRAWINGS[flags.format](topology));
    });
  }
}
