import { fingerprint, isAgentExtension, type ModelEdit, type Node, opt, quote, Slot, same } from "nucleon/internal";

/** Warnings of what the server asks for and this node does not do. They are stored, so that `status` shows them too. */
const unsupported = new Slot<{ message: string }>("unsupported");

/** Replaces all that a slot holds. */
export function replaceRecords<T>(edit: ModelEdit, slot: Slot<T>, records: Readonly<Record<string, T>>): void {
  const before = slot.read(edit.previous);
  for (const id of Object.keys(before)) if (!(id in records)) edit.setRecord(slot, id, undefined);
  for (const [id, record] of Object.entries(records)) if (!same(before[id], record)) edit.setRecord(slot, id, record);
}

/** Earlier versions stored here what they blocked of the HA routers that they could not run. */
export const dropRetiredRecords = (edit: ModelEdit): void => replaceRecords(edit, new Slot("ha-routers"), {});

export const storeWarnings = (edit: ModelEdit, warnings: readonly string[]): void =>
  replaceRecords(edit, unsupported, Object.fromEntries(warnings.map((message) => [fingerprint(message), { message }])));

export function warnOfUnsupported(node: Node): void {
  if (!node.model.serverDriven) return;
  for (const { message } of Object.values(unsupported.read(node.model))) node.warn(message);
  // Same text as the ini reader's warning, so that the two are shown once.
  for (const name of node.option(opt.extensions))
    if (!isAgentExtension(name))
      node.warn(`${node.config.where(opt.extensions)}: asks for the extension ${quote(name)}, which is not supported`);
}
