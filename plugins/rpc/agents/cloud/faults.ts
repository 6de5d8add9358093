import { type Collection, faultKey, singularOf } from "nucleon/internal";

/** Records why a resource is not applied in full. */
export type ReportFault = (reason: string) => void;

/** The resources that are in ERROR, each with the first reason why. */
export class Faults {
  readonly records: Record<string, { reason: string }> = {};

  constructor(private readonly warn: (message: string) => void) {}

  about(collection: Collection, id: string): ReportFault {
    return (reason) => {
      this.imply(collection, id, reason);
      this.warn(`${singularOf(collection)} ${id}: ${reason}`);
    };
  }

  /** Records a fault without a warning, since it follows from one that has been warned of. */
  imply(collection: Collection, id: string, reason: string): void {
    this.records[faultKey(collection, id)] ??= { reason };
  }

  has(collection: Collection, id: string): boolean {
    return faultKey(collection, id) in this.records;
  }
}
