import { type Model, type ModelEdit, Slot } from "nucleon/internal";

const drain = new Slot<{ drained: true }>("drain");
const RECORD = "this host";

/** Whether `host drain` holds. It is stored with the model, and so lasts through a reboot. */
export const isDrained = (model: Pick<Model, "slots">): boolean => RECORD in drain.read(model);

export const setDrained = (edit: ModelEdit, drained: boolean): void =>
  edit.setRecord(drain, RECORD, drained ? { drained } : undefined);

const claims = new Slot<{ round: number }>("reclaim");

/** How often `host reclaim` has run. */
export const claimRoundOf = (model: Pick<Model, "slots">): number => claims.read(model)[RECORD]?.round ?? 0;

export const renewClaims = (edit: ModelEdit): void =>
  edit.setRecord(claims, RECORD, { round: claimRoundOf(edit.previous) + 1 });
