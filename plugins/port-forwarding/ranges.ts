// Ranges of TCP or UDP ports, which Neutron writes as `first:last`.

export interface PortRange {
  first: number;
  last: number;
}

/** `80`, `80:89` or `80-89`, in its one spelling. */
export function parseRange(text: string): string | undefined {
  const [, first, last = first] = /^\s*(\d{1,5})(?:\s*[:-]\s*(\d{1,5}))?\s*$/.exec(text) ?? [];
  const [low, high] = [Number(first), Number(last)];
  return low >= 1 && low <= high && high <= 65535 ? `${low}:${high}` : undefined;
}

export const portRange = (range: string): PortRange => ({
  first: Number.parseInt(range, 10),
  last: Number.parseInt(range.slice(range.indexOf(":") + 1), 10),
});

export function rangeLength(range: string): number {
  const { first, last } = portRange(range);
  return last - first + 1;
}

/** The port of a range of one. */
export const singlePort = (range: string): number | null => (rangeLength(range) === 1 ? portRange(range).first : null);

export const describeRange = (range: string): string => String(singlePort(range) ?? range);

export function rangesOverlap(a: string, b: string): boolean {
  const [one, other] = [portRange(a), portRange(b)];
  return one.first <= other.last && other.first <= one.last;
}
