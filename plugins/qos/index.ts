import { commandsOf, type Feature } from "nucleon/internal";
import { kinds } from "./kind.ts";
import { renderQos } from "./render.ts";

export * from "./kind.ts";
export type * from "./resources.ts";
export * from "./rules.ts";

export const commands = commandsOf(kinds);

export const features: Feature[] = [{ name: "qos", agent: "ovs", render: renderQos }];
