import { fingerprint, type ModelEdit, type Node, Slot } from "nucleon";

/** What the server asks for and this node does not do. It is stored, so that `status` names it too. */
const unsupported = new Slot<{ message: string }>("unsupported");

export function takeRemarks(edit: ModelEdit, remarks: Iterable<string>): void {
  for (const id of Object.keys(unsupported.read(edit.previous))) edit.setRecord(unsupported, id, undefined);
  for (const message of remarks) edit.setRecord(unsupported, fingerprint(message), { message });
}

export function warnOfRemarks(node: Node): void {
  for (const { message } of Object.values(unsupported.read(node.model))) node.warn(message);
}
