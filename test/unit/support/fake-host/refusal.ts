/** A fake program ends with status 1, and this on its standard error. */
export class Refusal extends Error {}

export function refuse(message: string): never {
  throw new Refusal(message);
}

/** Fails the test: the fake lacks something that a driver has come to use. */
export function unsupported(what: string): never {
  throw new Error(`the fake host does not know: ${what}`);
}

export const sortedRecord = <T>(entries: Iterable<readonly [string, T]>): Record<string, T> =>
  Object.fromEntries([...entries].sort(([a], [b]) => (a < b ? -1 : 1)));
