import { type Feature, resourceCommands } from "nucleon/internal";
import { renderCentralRouters } from "./central.ts";
import { FipAdd } from "./commands/fip-add.ts";
import { routeCommands } from "./commands/route.ts";
import { RouterAdd } from "./commands/router-add.ts";
import { Sync } from "./commands/sync.ts";
import { routerOptions } from "./options.ts";
import { floatingIpView, routerView } from "./views.ts";

export { centralNamespace } from "./central.ts";
export { DROP_NEW, SCOPE_CHAIN, scopeFilter } from "./filter.ts";
export * from "./floating-ips.ts";
export * from "./instances.ts";
export * from "./modes.ts";
export * from "./namespace.ts";
export * from "./nat.ts";
export * from "./scopes.ts";
export { routerOptions };

export const commands = {
  "l3:router:add": RouterAdd,
  ...resourceCommands("l3:router", routerView),
  "l3:fip:add": FipAdd,
  ...resourceCommands("l3:fip", floatingIpView),
  ...routeCommands,
  "l3:sync": Sync,
};

export const features: Feature[] = [
  { name: "l3", agent: "l3", options: Object.values(routerOptions), render: renderCentralRouters },
];
