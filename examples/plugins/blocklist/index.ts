import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  DROP,
  type Feature,
  familyOf,
  fault,
  field,
  flow,
  flows,
  invalidInput,
  type Node,
  NodeCommand,
  networkOf,
  parsePrefixed,
  type Resource,
  type ResourceKind,
  Slot,
  Stage,
  table,
} from "nucleon";

interface Block extends Resource {
  cidr: string;
  reason: string;
}

declare module "nucleon" {
  interface ResourceOf {
    blocks: Block;
  }
}

/** The cloud file's `blocks`, which hold on every node. */
const block: ResourceKind<Block> = {
  collection: "blocks",
  singular: "block",
  schema: () => field.mapping({ ...field.identity, cidr: field.prefix, reason: field.text.default("") }),
  seed: ({ cidr }) => cidr,
  title: ({ cidr }) => cidr,
  *check({ cidr }) {
    if (cidr.endsWith("/0")) yield fault(["cidr"], "would block everything", "Give a longer prefix.");
  },
};

/** The blocks of this node alone, by CIDR. Commands keep them, with the rest of the node's state. */
const BLOCKS = new Slot<{ reason: string }>("block");

const blocksOn = ({ cloud, model }: Node): Map<string, string> =>
  new Map([
    ...Object.entries(BLOCKS.read(model)).map(([cidr, { reason }]) => [cidr, reason] as const),
    ...cloud.blocks.map(({ cidr, reason }) => [cidr, reason] as const),
  ]);

/** Above the flows that let a port's packets in. */
const PRIORITY = 150;

const blocklist: Feature = {
  name: "blocklist",
  *render(node) {
    for (const cidr of blocksOn(node).keys()) {
      const protocol = familyOf(cidr) === 4 ? "ip" : "ipv6";
      const drops = [{ ipSrc: cidr }, { ipDst: cidr }].map((match) =>
        flow(Stage.CLASSIFY, PRIORITY, { protocol, ...match }, DROP),
      );
      yield flows(node.integrationBridge, `block ${cidr}`, drops);
    }
  },
};

const args = { cidr: Args.string({ description: "An address or a CIDR.", required: true, ignoreStdin: true }) };

function parseCidr(text: string): string {
  const cidr = parsePrefixed(text);
  if (!cidr || cidr.endsWith("/0"))
    throw invalidInput(text, "cannot be blocked", "Give an address or a CIDR other than /0.");
  return networkOf(cidr);
}

class Add extends ChangeCommand {
  static override summary = "Drop all packets to and from an address on br-int.";
  static override examples = ["<%= config.bin %> block add 203.0.113.66 --reason 'port scans'"];
  static override args = args;
  static override flags = { reason: Flags.string({ summary: "A note for the list.", default: "" }) };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Add);
    const cidr = parseCidr(args.cidr);
    await this.change({
      edit(edit) {
        edit.useSwitch();
        edit.setRecord(BLOCKS, cidr, { reason: flags.reason });
      },
    });
  }
}

class Remove extends ChangeCommand {
  static override summary = "Let an address through again.";
  static override examples = ["<%= config.bin %> block remove 203.0.113.66"];
  static override args = args;

  async run(): Promise<void> {
    const cidr = parseCidr((await this.input(Remove)).args.cidr);
    await this.change({
      edit(edit) {
        if (edit.stored.where("blocks", "cidr", cidr).length > 0)
          throw invalidInput(cidr, "is blocked by a cloud file", "Edit the file, and apply it again.");
        edit.setRecord(BLOCKS, cidr, undefined);
      },
    });
  }
}

class List extends NodeCommand {
  static override summary = "List what is blocked.";
  static override examples = ["<%= config.bin %> block list"];

  async run(): Promise<void> {
    await this.input(List);
    const blocks = [...(await this.stored(blocksOn))].map(([cidr, reason]) => ({ cidr, reason }));
    this.show({ blocks }, () => table(["cidr", "reason"], blocks.map(Object.values)));
  }
}

export const commands = { "block:add": Add, "block:remove": Remove, "block:list": List };
export const features = [blocklist];
export const kinds = [block];
