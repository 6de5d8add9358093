import { splitWords } from "../exec/words.ts";

/** Options whose value is free text, which must not be taken for an option. */
const TEXT_OPTIONS = /^--(comment|log-prefix|nflog-prefix|string|hex-string|ulog-prefix)$/;
const JUMPS = ["-j", "-g", "--jump", "--goto"];

/** One word as iptables-restore reads it. */
export const quoteWord = (word: string): string =>
  /^[^\s"'\\]+$/.test(word) ? word : `"${word.replace(/["'\\]/g, "\\$&")}"`;

export const joinWords = (words: readonly string[]): string => words.map(quoteWord).join(" ");

/** The positions of a rule's options. */
export const optionPositions = (words: readonly string[]): number[] => {
  const positions: number[] = [];
  for (let at = 0; at < words.length; at++) {
    const word = words[at] as string;
    if (!word.startsWith("-")) continue;
    positions.push(at);
    if (TEXT_OPTIONS.test(word)) at++;
  }
  return positions;
};

/** The position of a rule's target. */
export function targetPosition(words: readonly string[]): number | undefined {
  const jump = optionPositions(words).find((at) => JUMPS.includes(words[at] as string));
  return jump === undefined ? undefined : jump + 1;
}

export function targetOf(rule: string): string | undefined {
  const words = splitWords(rule) ?? [];
  return words[targetPosition(words) ?? -1];
}

/** Turns the target `$name` into `WRAP-name`. A dollar sign anywhere else is text. */
export function wrapTarget(rule: string, wrap: string): string {
  if (!rule.includes("$")) return rule;
  const words = splitWords(rule) ?? [];
  const at = targetPosition(words) ?? -1;
  return words[at]?.startsWith("$") ? joinWords(words.with(at, `${wrap}-${words[at].slice(1)}`)) : rule;
}
