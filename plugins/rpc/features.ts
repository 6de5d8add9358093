// Every command loads this, so it imports nothing of the agents or of messaging but their options.
import { type Feature, part } from "nucleon/internal";
import { agentOpt } from "./agents/options.ts";
import { checkPlacement, placementOpt } from "./agents/placement.ts";
import { warnOfUnsupported } from "./agents/warnings.ts";
import { messagingOpt } from "./messaging/options.ts";

export const features: Feature[] = [
  {
    name: "rpc",
    options: [...Object.values(messagingOpt), ...Object.values(agentOpt), ...Object.values(placementOpt)],
    check: checkPlacement,
    render: part((node) => {
      warnOfUnsupported(node);
      return [];
    }),
  },
];
