/**
 * Remembers what was worked out from a draft, for as long as the draft lives. A watched file keeps the drafts of its
 * unchanged entries. `inputs` is all else that `make` reads, and is compared by identity. A value is kept unless `lasts` refuses.
 */
export function perDraft<T>(): (
  draft: object,
  inputs: readonly unknown[],
  make: () => T,
  lasts?: (value: T) => boolean,
) => T {
  const known = new WeakMap<object, { inputs: readonly unknown[]; value: T }>();
  return (draft, inputs, make, lasts) => {
    const last = known.get(draft);
    if (last?.inputs.length === inputs.length && last.inputs.every((input, index) => input === inputs[index]))
      return last.value;
    const value = make();
    if (lasts?.(value) ?? true) known.set(draft, { inputs, value });
    return value;
  };
}
