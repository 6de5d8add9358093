import { Args, Flags, type Interfaces } from "@oclif/core";
import {
  type Config,
  invalidInput,
  isRecord,
  messageOf,
  NodeCommand,
  printWarning,
  quote,
  readInput,
} from "nucleon/internal";
import { RabbitTransport } from "../messaging/rabbit.ts";
import { brokerSettings } from "../messaging/settings.ts";
import type { Address, Arguments, Transport } from "../messaging/transport.ts";

const args = {
  topic: Args.string({ description: "The topic, such as q-plugin.", required: true }),
  method: Args.string({ description: "The method.", required: true }),
  arguments: Args.string({
    description: "Its arguments as a JSON object; - reads them from standard input.",
    ignoreStdin: true,
  }),
};

const flags = {
  server: Flags.string({ summary: "Send to the topic's listener on this host.", helpValue: "HOST" }),
  "rpc-version": Flags.string({ summary: "The version of the topic's interface.", helpValue: "X.Y", default: "1.0" }),
};

function argumentsOf(text = "{}"): Arguments {
  const json = text === "-" ? readInput("-") : text;
  const hint = `For example: '{"host": "node1"}'`;
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    throw invalidInput("ARGUMENTS", messageOf(error), hint);
  }
  if (!isRecord(value)) throw invalidInput("ARGUMENTS", "is not a JSON object", hint);
  return value;
}

function addressOf(topic: string, { server, "rpc-version": version }: Interfaces.InferredFlags<typeof flags>): Address {
  if (!/^\d+\.\d+$/.test(version))
    throw invalidInput("--rpc-version", `${quote(version)} is not a version`, "For example: 1.4");
  if (topic === "" || Buffer.byteLength(`${topic}_fanout.${server ?? ""}`) > 255)
    throw invalidInput("TOPIC", "is empty, or too long for a queue's name", "For example: q-plugin");
  return { topic, host: server, version };
}

async function withBroker<T>(config: Config, use: (transport: Transport) => Promise<T>): Promise<T> {
  const transport = new RabbitTransport(brokerSettings(config), { info: () => {}, warn: printWarning });
  try {
    await transport.connect();
    return await use(transport);
  } finally {
    await transport.close();
  }
}

export class Call extends NodeCommand {
  static override summary = "Call a method of a Neutron server or agent, and print its result.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> q-plugin get_dvr_mac_address_list --config-file /etc/neutron/neutron.conf",
    `<%= config.bin %> <%= command.id %> q-plugin get_network_details '{"network": "ID"}' --rpc-version 1.6`,
  ];
  static override args = args;
  static override flags = {
    ...flags,
    timeout: Flags.integer({
      summary: "Seconds to wait; by default rpc_response_timeout.",
      helpValue: "SECONDS",
      min: 1,
      max: 86400,
    }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Call);
    const [address, given] = [addressOf(args.topic, flags), argumentsOf(args.arguments)];
    const result = await withBroker(await this.stored((node) => node.config), (transport) =>
      transport.call(address, args.method, given, flags.timeout && flags.timeout * 1000),
    );
    this.show({ result }, () => JSON.stringify(result, null, 2));
  }
}

export class Cast extends NodeCommand {
  static override summary = "Send a message to a Neutron server or agent, without waiting for it to act.";
  static override examples = [
    `<%= config.bin %> <%= command.id %> l3_agent routers_updated '{"routers": ["ID"]}' --server node1 --rpc-version 1.1`,
  ];
  static override args = args;
  static override flags = {
    ...flags,
    fanout: Flags.boolean({ summary: "Send to all of the topic's listeners.", exclusive: ["server"] }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Cast);
    const [address, given] = [{ ...addressOf(args.topic, flags), fanout: flags.fanout }, argumentsOf(args.arguments)];
    await withBroker(await this.stored((node) => node.config), (transport) =>
      transport.cast(address, args.method, given),
    );
    this.show({ sent: true }, () => "Sent.");
  }
}
