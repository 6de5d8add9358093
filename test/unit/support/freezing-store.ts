import { type Model, Store } from "nucleon/internal";

export function deepFreeze<T>(value: T): T {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value))
    for (const member of Object.values(Object.freeze(value))) deepFreeze(member);
  return value;
}

/** A stored model is shared from pass to pass. Here, whoever mutates one throws. */
export class FreezingStore extends Store {
  override readModel(): Model | undefined {
    return deepFreeze(super.readModel());
  }

  override writeModel(model: Model): void {
    super.writeModel(deepFreeze(model));
  }
}
