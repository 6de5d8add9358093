// What an operator has ordered this host to do. It is stored with the model, and so lasts through a reboot.
import { type Model, type ModelEdit, maintenance } from "nucleon/internal";

/** While `leaving`, the host asks its standbys to take over, but goes on routing until they do. */
export type DrainStage = "leaving" | "drained";
/** `reclaim` counts the runs of `host reclaim`, and `force` those with `--force`. */
export type Order = "reclaim" | "force";

type Stored = Pick<Model, "slots">;

export const drainStageOf = (model: Stored): DrainStage | undefined =>
  maintenance.read(model).drain as DrainStage | undefined;

export const isDrained = (model: Stored): boolean => drainStageOf(model) === "drained";

export const setDrainStage = (edit: ModelEdit, stage: DrainStage | undefined): void =>
  edit.setRecord(maintenance, "drain", stage);

export const roundOf = (model: Stored, order: Order): number => Number(maintenance.read(model)[order] ?? 0);

export const renew = (edit: ModelEdit, order: Order): void =>
  edit.setRecord(maintenance, order, roundOf(edit.previous, order) + 1);
