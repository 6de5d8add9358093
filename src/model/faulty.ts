import type { Ledger } from "./ledger.ts";
import { type Model, Slot } from "./model.ts";
import type { Collection } from "./resources.ts";

/** What a server sent that cannot be carried out in full, by `faultKey`. */
export const faultyResources = new Slot<{ reason: string }>("faulty");

export const faultKey = (collection: Collection, id: string): string => `${collection}/${id}`;

/** Why each resource in ERROR is so: it came with a fault, or the engine has set it aside. */
export const faultsIn = (model: Model, ledger: Ledger): Readonly<Record<string, { reason: string }>> => ({
  ...faultyResources.read(model),
  ...ledger.section<{ reason: string }>("set-aside"),
});
