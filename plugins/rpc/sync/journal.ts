type Edit = () => void;

/**
 * An answer from the server may be older than a message that overtook it, or than the answer to a later question.
 * So whatever happens while a question is open is done again on top of its answer.
 */
export class Journal {
  private readonly open = new Set<Edit[]>();

  constructor(private readonly changed: () => void) {}

  /** Makes an edit that a message asks for. It must be harmless to repeat. */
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
