import type { Feature } from "nucleon/internal";
import { List, Show } from "./commands/list.ts";
import { checkOptions, ipv6Options } from "./options.ts";
import { renderIpv6 } from "./render.ts";

export const commands = { "ipv6:list": List, "ipv6:show": Show };

export const features: Feature[] = [
  { name: "ipv6", agent: "l3", options: Object.values(ipv6Options), check: checkOptions, render: renderIpv6 },
];
