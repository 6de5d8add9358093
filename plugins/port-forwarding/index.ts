import { commandsOf, type Feature, type ResourceKind } from "nucleon/internal";
import { portForwardingFeature } from "./feature.ts";
import { portForwardingKind } from "./kind.ts";

export const kinds: ResourceKind[] = [portForwardingKind];
export const commands = commandsOf(kinds);
export const features: Feature[] = [portForwardingFeature];
