const WORD = /(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+/gy;
const PIECE = /\\(.)|"((?:[^"\\]|\\.)*)"|'([^']*)'/g;

/** Splits at spaces, honouring quotes and backslashes, and expands nothing. Undefined when a quote is left open. */
export function splitWords(text: string): string[] | undefined {
  const trimmed = text.trim();
  if (!/["'\\]/.test(trimmed)) return trimmed === "" ? [] : trimmed.split(/\s+/);
  const words: string[] = [];
  for (let at = 0; at < trimmed.length; ) {
    WORD.lastIndex = at;
    const word = WORD.exec(trimmed)?.[0];
    if (word === undefined) return undefined;
    words.push(
      word.replace(
        PIECE,
        (_, escaped?: string, double?: string, single?: string) =>
          escaped ?? single ?? (double ?? "").replace(/\\(["'\\])/g, "$1"),
      ),
    );
    at += word.length;
    while (/\s/.test(trimmed[at] ?? "")) at++;
  }
  return words;
}
