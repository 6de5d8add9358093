type Edit = () => void;

/**
 * Orders replies and notifications. Edits made while a call is in flight are replayed on top of its reply, since the
 * reply may be older than they are.
 */
export class Journal {
  private readonly open = new Set<Edit[]>();

  constructor(private readonly changed: () => void) {}

  /** Applies a notification's edit, which must be idempotent. */
  apply(edit: Edit): void {
    for (const edits of this.open) edits.push(edit);
    edit();
    this.changed();
  }

  /** `install` may run more than once, and must each time start from the answer as it came. */
  async fetch<T>(ask: () => Promise<T>, install: (answer: T) => void): Promise<void> {
    const earlier = [...this.open];
    const meanwhile: Edit[] = [];
    this.open.add(meanwhile);
    const answer = await ask().finally(() => this.open.delete(meanwhile));
    const edit = (): void => {
      install(answer);
      for (const again of meanwhile) again();
    };
    for (const edits of earlier) if (this.open.has(edits)) edits.push(edit);
    edit();
    this.changed();
  }
}
