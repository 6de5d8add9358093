import { type DraftOf, type Drafts, draftsOf, type Entry } from "./drafts.ts";
import { perCollection } from "./registry.ts";
import type { Cloud, Collection } from "./resources.ts";

/** Whether a file's entry stands for the same thing as a resource that a command made. */
export function isSameResource(
  collection: Collection,
  written: DraftOf<Collection>,
  stored: DraftOf<Collection>,
  cloud: Cloud,
): boolean {
  if (written.id === stored.id || (written.name !== "" && written.name === stored.name)) return true;
  if ("floating_network_id" in written && "floating_network_id" in stored)
    return written.floating_ip_address === stored.floating_ip_address;
  if (collection !== "subnets" || !("enable_dhcp" in stored && "enable_dhcp" in written)) return false;
  const network = cloud.networks.find(({ id }) => id === stored.network_id);
  return written.cidr === stored.cidr && [network?.id, network?.name].includes(written.network_id);
}

/** A file's resources, followed by those of single commands that it does not take over. */
export function withCommandResources(file: Drafts, stored: Cloud): Drafts {
  const commands = draftsOf(stored, ({ source }) => source === "command");
  return perCollection<Drafts>((collection) => {
    const entries = [...file[collection]] as Entry<Collection>[];
    const written = entries.length;
    for (const made of commands[collection] as Entry<Collection>[]) {
      const index = entries.findIndex(
        ({ draft }, at) => at < written && isSameResource(collection, draft, made.draft, stored),
      );
      const heir = entries[index];
      if (heir) entries[index] = { ...heir, replaces: [...(heir.replaces ?? []), made.draft.id as string] };
      else entries.push(made);
    }
    return entries;
  });
}
