import { commandsOf, type Feature, ownBridgeHook } from "nucleon/internal";
import { kinds } from "./kind.ts";
import { bridgeOfParent, renderTrunks } from "./render.ts";

export * from "./kind.ts";
export * from "./names.ts";
export { whyBypassed } from "./render.ts";
export * from "./resources.ts";

export const commands = commandsOf(kinds);

export const features: Feature[] = [
  { name: "trunk", agent: "ovs", hooks: [ownBridgeHook.handle(bridgeOfParent)], render: renderTrunks },
];
