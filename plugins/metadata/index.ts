import type { Feature } from "nucleon/internal";
import { serviceRoutesHook } from "../dhcp/index.ts";
import { checkOptions, renderAgent } from "./agent-daemon.ts";
import { List, Show } from "./commands/list.ts";
import { Serve } from "./commands/serve.ts";
import { GuardTable, renderGuard } from "./guard.ts";
import { metadataOptions } from "./options.ts";
import { renderNetworkProxies, renderRouterProxies } from "./proxies.ts";
import { rateLimitOptions } from "./rate-limit.ts";
import { metadataRoutes } from "./routes.ts";

export * from "./agent.ts";
export type { Caller, FindInstance, Instance } from "./callers.ts";
export { GuardTable } from "./guard.ts";
export * from "./options.ts";
export { METADATA_IP } from "./routes.ts";

export const commands = { "metadata:list": List, "metadata:show": Show, "metadata:serve": Serve };

// Four features, as four of Neutron's agents share this work: any of them may be left to Neutron.
export const features: Feature[] = [
  {
    name: "metadata",
    agent: "metadata",
    options: [...Object.values(metadataOptions), ...Object.values(rateLimitOptions)],
    check: checkOptions,
    render: renderAgent,
  },
  { name: "metadata-routers", agent: "l3", render: renderRouterProxies },
  {
    name: "metadata-networks",
    agent: "dhcp",
    hooks: [serviceRoutesHook.handle(metadataRoutes)],
    render: renderNetworkProxies,
  },
  {
    name: "metadata-guard",
    agent: "ovs",
    tables: (node) => [[node.integrationBridge, GuardTable]],
    render: renderGuard,
  },
];
