// What a change does to things that are in use. These compare two models, where the resolver checks one.
import type { CloudFile } from "../cloud-file.ts";
import { CloudIndex } from "../cloud-index.ts";
import type { Drafts } from "../drafts.ts";
import type { Model } from "../model.ts";
import { Node } from "../node.ts";
import { allKinds } from "../registry.ts";
import type { Cloud } from "../resources.ts";
import { largeDeletion, strandedNetworks, vanishedKeys } from "./deletions.ts";
import { checkNewMembers, checkRaisedMtus, warnOfLoweredMtus } from "./mtu.ts";
import { checkRenames } from "./renames.ts";
import { requireConfirmation } from "./risk.ts";
import { checkOpenTaps } from "./taps.ts";

/** Throws when a cloud file deletes or opens something that needs `--yes`. */
export function guardFileEdit(stored: Model, cloud: Cloud, { keys }: CloudFile, drafts: Drafts): void {
  const [before, after] = [new CloudIndex(stored.cloud), new CloudIndex(cloud)];
  requireConfirmation([
    ...vanishedKeys(stored.cloud, cloud, stored.origin?.keys ?? {}, keys),
    ...largeDeletion(stored.cloud, cloud),
    ...strandedNetworks(before, after, drafts.networks),
    ...allKinds().flatMap((kind) => kind.risks?.(before, after, drafts) ?? []),
  ]);
}

/** The checks that need the host's facts. They report through the node. A return to an earlier model is never refused. */
export function guardGuests(
  stored: Model,
  node: Node,
  { file, yes, undoes }: { file?: CloudFile; yes?: boolean; undoes?: boolean },
): void {
  // An edit that leaves the cloud as it is may still add a NIC to a bond.
  if (stored.cloud === node.cloud && !file && !node.context.advance?.isEdit) return;
  const before = new Node(stored, node.context);
  warnOfLoweredMtus(before, node);
  if (undoes || node.model.serverDriven) return;
  checkRaisedMtus(before, node);
  checkNewMembers(node);
  if (file && !yes) checkRenames(before, node);
  if (!yes && node.model.switching) checkOpenTaps(before, node);
}
