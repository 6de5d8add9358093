import type { Feature } from "nucleon/internal";
import { igmpOptions } from "./options.ts";
import { renderBridge, renderMembers } from "./render.ts";

export const features: Feature[] = [
  { name: "igmp", agent: "ovs", options: Object.values(igmpOptions), render: renderBridge, renderLast: renderMembers },
];
