import type { Feature } from "nucleon";
import { Call, Cast } from "./commands/send.ts";
import { messagingOpt } from "./messaging/options.ts";

export { parsed, pythonTime } from "./messaging/envelope.ts";
export * from "./messaging/memory.ts";
export * from "./messaging/options.ts";
export * from "./messaging/rabbit.ts";
export * from "./messaging/transport.ts";

export const commands = { "rpc:call": Call, "rpc:cast": Cast };

export const features: Feature[] = [{ name: "rpc", options: Object.values(messagingOpt), render: () => [] }];
