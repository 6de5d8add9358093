/**
 * What nucleon has made on the host that cannot carry a mark of its own, and what it must put back.
 * Each driver keeps its own section.
 */
export class Ledger {
  constructor(private readonly sections: Record<string, Record<string, unknown>> = {}) {}

  section<T>(name: string): Record<string, T> {
    this.sections[name] ??= {};
    return this.sections[name] as Record<string, T>;
  }

  toJSON(): Record<string, Record<string, unknown>> {
    return Object.fromEntries(Object.entries(this.sections).filter(([, entries]) => Object.keys(entries).length > 0));
  }
}
