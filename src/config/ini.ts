import type { Problems } from "../errors.ts";

export interface IniValue {
  section: string;
  name: string;
  value: string;
  line: number;
}

/** oslo.config folds section names to lower case, except the one called DEFAULT. */
export const sectionName = (text: string): string =>
  text.toUpperCase() === "DEFAULT" ? "DEFAULT" : text.toLowerCase();

const unquote = (text: string): string => (/^(["']).*\1$/s.test(text) ? text.slice(1, -1) : text);

/**
 * Reads a file by oslo.config's rules: `=` or `:` assigns, an indented line continues the value above it,
 * and `#` or `;` starts a comment only at the start of a line. Messages never quote a line: it may hold a password.
 */
export function parseIni(text: string, file: string, problems: Problems): IniValue[] {
  const values: IniValue[] = [];
  let section: string | undefined;
  let open: IniValue | undefined;

  for (const [index, raw] of text.split("\n").entries()) {
    const line = raw.trimEnd();
    const refuse = (message: string, hint: string): void => problems.add(`${file}:${index + 1}`, message, hint);
    if (/^[ \t]/.test(line)) {
      if (open) open.value += `\n${line.trimStart()}`;
      else if (!/^\s+[#;]/.test(line)) refuse("an indented line continues nothing", "Remove the spaces before it.");
      continue;
    }
    open = undefined;
    if (line === "" || /^[#;]/.test(line)) continue;
    if (line.startsWith("[")) {
      if (line.length < 3 || !line.endsWith("]")) refuse("is not a section heading", "Write it as [name].");
      section = sectionName(line.slice(1, -1));
      continue;
    }
    const split = line.search(/[=:]/);
    if (split <= 0) refuse("is not an assignment", "Write it as name = value, or start it with #.");
    else if (section === undefined) refuse("an option comes before any section", "Put [DEFAULT] above it.");
    else {
      open = {
        section,
        name: line.slice(0, split).trim(),
        value: unquote(line.slice(split + 1).trim()),
        line: index + 1,
      };
      values.push(open);
    }
  }
  return values;
}

/** Expands `$name`, `${name}` and `${section.name}`; `$$` and `\$` are a dollar sign. Throws on a name that has no value. */
export function substitute(
  value: string,
  section: string,
  lookup: (section: string, name: string) => string | undefined,
  depth = 0,
): string {
  if (depth > 8) throw new Error("its $variables refer to each other in a circle");
  let length = value.length;
  return value.replace(
    /[\\$]\$|\$\{(?:(\w+)\.)?([a-z_]\w*)\}|\$([a-z_]\w*)/gi,
    (_, group?: string, braced?: string, bare?: string) => {
      const name = braced ?? bare;
      if (name === undefined) return "$";
      const home = (group ? [sectionName(group)] : [section, "DEFAULT"]).find(
        (place) => lookup(place, name) !== undefined,
      );
      if (home === undefined) throw new Error("it has a $variable that no option defines; write $$ for a dollar sign");
      const expanded = substitute(lookup(home, name) as string, home, lookup, depth + 1);
      length += expanded.length + 1;
      if (length > 65536) throw new Error("its $variables expand to more than 64 kB");
      return expanded;
    },
  );
}
