// caller.ts TRANSPORT_URL: runs on a host of the lab, and speaks for all the simulated agents on one connection.
// Each line of its input is a list of calls. It prints a line once the server has answered them all.
import { mapLimited } from "nucleon/internal";
import { type Address, type Arguments, brokerSettings, RabbitTransport } from "../../../plugins/rpc/index.ts";
import { Config } from "../../../src/config/config.ts";

export type Call = [address: Address, method: string, args: Arguments];

const AT_ONCE = 8;

const config = new Config([{ key: "DEFAULT.transport_url", value: process.argv[2], origin: "flag" }]);
const transport = new RabbitTransport(brokerSettings(config));
await transport.connect();
for await (const line of console) {
  await mapLimited(JSON.parse(line) as Call[], AT_ONCE, (call) => transport.call(...call));
  console.log("answered");
}
