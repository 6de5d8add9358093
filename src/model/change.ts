/** One difference, of the stored model or of the host: what `--check` and `--diff` print. */
export interface Change {
  action: "create" | "update" | "delete";
  kind: string;
  id: string;
  before?: string;
  after?: string;
}

const actionOf = (before: unknown, after: unknown): Change["action"] =>
  before === undefined ? "create" : after === undefined ? "delete" : "update";

export const change = (kind: string, id: string, before?: string, after?: string): Change => ({
  action: actionOf(before, after),
  kind,
  id,
  before,
  after,
});

/** A change whose texts are made only when they are read, since only `--diff` prints them. */
export function changeOf<T>(
  kind: string,
  id: string,
  before: T | undefined,
  after: T | undefined,
  show: (value: T) => string,
): Change {
  return {
    action: actionOf(before, after),
    kind,
    id,
    get before() {
      return before === undefined ? undefined : show(before);
    },
    get after() {
      return after === undefined ? undefined : show(after);
    },
  };
}
