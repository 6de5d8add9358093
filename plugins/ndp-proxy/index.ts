import { commandsOf, type Feature, type ResourceKind } from "nucleon/internal";
import { ndpProxyKind } from "./kind.ts";
import { enabledByDefault } from "./options.ts";
import { renderProxies } from "./render.ts";

export const kinds: ResourceKind[] = [ndpProxyKind];
export const commands = commandsOf(kinds);
export const features: Feature[] = [
  { name: "ndp-proxy", agent: "l3", options: [enabledByDefault], render: renderProxies },
];
