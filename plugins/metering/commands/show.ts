import { Args } from "@oclif/core";
import { labelOf, type Node, NodeCommand, nameOf, printWarning, sumOf, table } from "nucleon/internal";
import { type LabelReading, readMeters } from "../counters.ts";
import { rulesOf } from "../rules.ts";

const bodyOf = (node: Node, { label, packets, bytes, routers }: LabelReading): object => ({
  ...label,
  rules: rulesOf(node, label),
  packets,
  bytes,
  routers,
});

function rowsOf({ label, routers, packets, bytes }: LabelReading): (string | number)[][] {
  const present = sumOf(routers);
  const earlier = { name: "(earlier)", packets: packets - present.packets, bytes: bytes - present.bytes };
  const parts = earlier.packets > 0 ? [...routers, earlier] : routers;
  const rows = parts.length === 1 ? parts : [...parts, { name: "(total)", packets, bytes }];
  return rows.map((part) => [nameOf(label), part.name, part.packets, part.bytes]);
}

export class Show extends NodeCommand {
  static override summary = "Show the packets and bytes that this node has counted, for one label or for all.";
  static override description = "Reading resets nothing. The cloud's total is the sum over its nodes.";
  static override examples = [
    "<%= config.bin %> <%= command.id %>",
    "<%= config.bin %> <%= command.id %> internet --json",
  ];
  static override args = { label: Args.string({ description: "A metering label's name or id.", ignoreStdin: true }) };

  async run(): Promise<void> {
    const { args } = await this.input(Show);
    await this.live(async (node, host) => {
      const chosen = args.label === undefined ? undefined : [node.requireNamed("metering_labels", args.label)];
      const readings = await readMeters(node, host, this.engine.store.ledger(), chosen);
      const warnings = readings.flatMap(({ label, missing }) =>
        missing.map((fault) => `${labelOf("metering_labels", label)}: ${fault}; \`nucleon apply\` puts it back`),
      );
      if (!this.shared("json")) for (const warning of warnings) printWarning(warning);
      const bodies = readings.map((reading) => bodyOf(node, reading));
      this.show({ ...(chosen ? { metering_label: bodies[0] } : { metering_labels: bodies }), warnings }, () =>
        table(["label", "router", "packets", "bytes"], readings.flatMap(rowsOf)),
      );
    });
  }
}
