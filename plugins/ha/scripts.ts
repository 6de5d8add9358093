// A failover must need no nucleon process, so what runs beside keepalived is two shell scripts.
import { asFile, type DaemonFile } from "nucleon/internal";

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The variables that a script reads from the file `settings` beside it, each time that it acts. */
export const settingsFile = (values: Record<string, string | number>): DaemonFile => ({
  name: "settings",
  content: asFile(Object.entries(values).map(([name, value]) => `${name}=${quoted(String(value))}`)),
  onChange: "nothing",
});
