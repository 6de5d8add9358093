import { type Cloud, perCollection, type Resource } from "nucleon/internal";
import type { CloudBuilder } from "./builder.ts";
import { carryOver } from "./carry-over.ts";
import { addHosts } from "./hosts.ts";
import { addKinds } from "./kinds.ts";
import { addNetworks } from "./networks.ts";
import { addFdbPorts, addPorts, blockLeftoverPorts } from "./ports.ts";
import { addRoamingPorts } from "./roaming-ports.ts";
import { addRouter } from "./routers.ts";

/** Joins what the agents have described into one cloud, in which every reference resolves. */
export function assembleCloud(cloud: CloudBuilder): Cloud {
  blockLeftoverPorts(cloud);
  addNetworks(cloud);
  addPorts(cloud);
  for (const router of cloud.routers) addRouter(cloud, router);
  addKinds(cloud);
  for (const [collection, id] of cloud.preserved) carryOver(cloud, collection, id);
  addFdbPorts(cloud);
  addRoamingPorts(cloud);
  addHosts(cloud);
  // Sorted, so that the order of the server's replies does not show as a change.
  return perCollection<Cloud>((collection) =>
    [...(cloud.tables[collection] as Map<string, Resource>).values()].sort((a, b) => (a.id < b.id ? -1 : 1)),
  );
}
