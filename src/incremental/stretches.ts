const AVERAGE_LENGTH = 64;

/**
 * Cuts a long list into stretches, each under the name of its first item. The names alone decide where the cuts fall,
 * so an item that comes or goes leaves the other stretches as they were.
 */
export function stretchesOf<T>(items: readonly T[], nameOf: (item: T) => string): [first: string, items: T[]][] {
  const stretches: [string, T[]][] = [];
  let stretch: T[] | undefined;
  for (const item of items) {
    const name = nameOf(item);
    if (!stretch || Bun.hash.xxHash32(name) % AVERAGE_LENGTH === 0) {
      stretch = [];
      stretches.push([name, stretch]);
    }
    stretch.push(item);
  }
  return stretches;
}
