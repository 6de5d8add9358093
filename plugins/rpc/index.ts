import { Listen } from "./commands/listen.ts";
import { Release } from "./commands/release.ts";
import { Call, Cast } from "./commands/send.ts";

export { AGENT_NAMES, type AgentName } from "./agents/context.ts";
export { dhcpDeviceId } from "./agents/dhcp-ports.ts";
export { AgentSource, type AgentsSetup } from "./agents/source.ts";
export { agentNamesOf } from "./commands/listen.ts";
export { features } from "./features.ts";
export { parsed, pythonTime } from "./messaging/envelope.ts";
export * from "./messaging/memory.ts";
export * from "./messaging/options.ts";
export * from "./messaging/rabbit.ts";
export * from "./messaging/settings.ts";
export { Topic } from "./messaging/topics.ts";
export * from "./messaging/transport.ts";

export const commands = { "rpc:listen": Listen, "rpc:release": Release, "rpc:call": Call, "rpc:cast": Cast };
