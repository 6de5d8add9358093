import { hostCidr, ipFromNumber, ipToNumber } from "nucleon/internal";

/** Host prefixes from `first` on, no two of them adjacent. */
export const manyAddresses = (count: number, first = "11.0.0.1"): string[] =>
  Array.from({ length: count }, (_, n) =>
    hostCidr(ipFromNumber(ipToNumber(first) + 2n * BigInt(n), first.includes(":") ? 6 : 4)),
  );
