// Sets of addresses of one IP version, written as lists of CIDRs.
import { bitsOf, type Family, familyOf, type IpRange, ipFromNumber, prefixOf, rangeOf } from "nucleon/internal";

export const byFirst = (a: IpRange, b: IpRange): number => Number(a.first - b.first);

/** Sorted, and with a gap between any two. */
function rangesOf(cidrs: readonly string[]): IpRange[] {
  const ranges: IpRange[] = [];
  for (const { first, last } of cidrs.map(rangeOf).sort(byFirst)) {
    const previous = ranges.at(-1);
    if (!previous || first > previous.last + 1n) ranges.push({ first, last });
    else if (last > previous.last) previous.last = last;
  }
  return ranges;
}

function* cidrsOf({ first, last }: IpRange, family: Family): Iterable<string> {
  while (first <= last) {
    let [length, size] = [bitsOf(family), 1n];
    while (first % (2n * size) === 0n && first + 2n * size - 1n <= last) [length, size] = [length - 1, 2n * size];
    yield `${ipFromNumber(first, family)}/${length}`;
    first += size;
  }
}

/** The addresses of `cidrs` that are not in `taken`, as the fewest CIDRs, in order. */
export function without(cidrs: readonly string[], taken: readonly string[]): string[] {
  const holes = rangesOf(taken);
  const left: IpRange[] = [];
  let next = 0;
  for (let { first, last } of rangesOf(cidrs)) {
    for (let hole = holes[next]; hole && hole.first <= last; hole = holes[++next]) {
      left.push({ first, last: hole.first - 1n });
      if (hole.last >= first) first = hole.last + 1n;
      if (hole.last > last) break;
    }
    left.push({ first, last });
  }
  return left.flatMap((range) => [...cidrsOf(range, familyOf(cidrs[0] as string))]);
}

export const merged = (cidrs: readonly string[]): string[] => without(cidrs, []);

/** The addresses that are in both. */
export const common = (a: readonly string[], b: readonly string[]): string[] => without(a, without(a, b));

/** The start of the smallest free block that is large enough, which keeps the large ones whole. */
export function bestFit(free: readonly string[], length: number): string | undefined {
  const [block] = free.filter((cidr) => prefixOf(cidr) <= length).sort((a, b) => prefixOf(b) - prefixOf(a));
  return block?.replace(/\d+$/, String(length));
}
