import { closest, distance } from "fastest-levenshtein";

/** The word with each pair of adjacent letters swapped: one typo, which Levenshtein counts as two edits. */
const swapsOf = (word: string): string[] =>
  Array.from(word.slice(1), (next, at) => `${word.slice(0, at)}${next}${word[at]}${word.slice(at + 2)}`);

/** The candidate that `word` is probably a misspelling of. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const list = [...candidates].filter((candidate) => candidate !== "");
  if (list.length === 0 || word.length > 300) return undefined;
  const typed = word.toLowerCase();
  const best = [typed, ...swapsOf(typed)].find((spelling) => list.includes(spelling)) ?? closest(typed, list);
  if (distance(typed, best) <= Math.max(2, word.length / 4)) return best;
  return word.length < 3 ? undefined : list.find((candidate) => candidate.includes(word));
}

export function didYouMean(word: string, candidates: Iterable<string>): string | undefined {
  const match = nearest(word, candidates);
  return match === undefined ? undefined : `Did you mean "${match}"?`;
}

const CONTROLS = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Escapes terminal controls and bidi overrides as JSON would. Line breaks and tabs stay. */
export const escapeControls = (text: string): string =>
  text.replace(CONTROLS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Also escapes line breaks and tabs, for a table cell or a log line, where they would look like another entry. */
export const onOneLine = (text: string): string => escapeControls(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");

/** Users' text inside a message: quoted, on one line, and of bounded length. */
export const quote = (text: string): string =>
  escapeControls(JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text));

export const plural = (count: number, noun: string): string =>
  `${count} ${
    count === 1
      ? noun
      : noun
          .replace(/([^aeiou])y$/, "$1ie")
          .replace(/(s|x)$/, "$1e")
          .concat("s")
  }`;

export const withArticle = (noun: string): string => `${/^[aeiou]/i.test(noun) ? "an" : "a"} ${noun}`;

/** "a, b, c and 4 more". */
export const listSome = (items: readonly string[], most = 5): string =>
  items.length <= most ? items.join(", ") : `${items.slice(0, most).join(", ")} and ${items.length - most} more`;

export const hasControlCharacter = (text: string): boolean => /[\p{Cc}\u2028\u2029]/u.test(text);

export const lines = (text: string): string[] => text.split("\n").filter((line) => line !== "");

export const asFile = (rows: readonly string[]): string => (rows.length > 0 ? `${rows.join("\n")}\n` : "");

/** SHA-256 in hex. Derived names and numbers come from it, so it can never change. */
export const digest = (text: string): string => Bun.CryptoHasher.hash("sha256", text, "hex");

/** A short digest that tells two states apart. */
export const fingerprint = (value: unknown): string => digest(JSON.stringify(value)).slice(0, 16);
