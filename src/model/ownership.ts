import { NucleonError } from "../errors.ts";
import { listSome } from "../util/text.ts";
import { type DraftOf, type Drafts, draftsOf, type Entry } from "./drafts.ts";
import { type Cloud, type Collection, labelOf, perCollection, type Resource } from "./resources.ts";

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
  if (collection !== "subnets" || !("cidr" in written && "cidr" in stored)) return false;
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

/** A file that was cut off is often still valid, and looks like a wish to delete most things. */
export function checkDeletions(before: Cloud, after: Cloud): void {
  const declared = (["networks", "routers", "ports"] as const).flatMap((collection) => {
    const staying = new Set(after[collection].map(({ id }) => id));
    return (before[collection] as Resource[])
      .filter((resource) => resource.source === "file" && !("derived" in resource))
      .map((resource) => ({ label: labelOf(collection, resource), stays: staying.has(resource.id) }));
  });
  const leaving = declared.filter(({ stays }) => !stays).map(({ label }) => label);
  if (leaving.length <= 5 || leaving.length * 2 <= declared.length) return;
  throw new NucleonError(
    "needs-confirmation",
    `this would delete ${leaving.length} of ${declared.length} networks, routers and ports: ${listSome(leaving)}`,
    "Check that the file is whole. If it is, run again with --yes.",
  );
}
