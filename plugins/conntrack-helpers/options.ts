import { as, option, quote } from "nucleon/internal";
import { CATALOGUE } from "./catalogue.ts";

function pair(text: string): { helper: string; protocol: "tcp" | "udp" } {
  const [, helper, protocol] = /^([\w.-]+) *: *(\w+)$/.exec(text) ?? [];
  if (!helper || !protocol) throw new Error(`${quote(text)} is not HELPER:PROTOCOL`);
  return { helper, protocol: as.oneOf("tcp", "udp")(protocol) };
}

export const allowedHelpers = option(
  "DEFAULT.allowed_conntrack_helpers",
  as.list(pair),
  CATALOGUE.map(({ helper, protocol }) => `${helper}:${protocol}`).join(),
  "The conntrack helpers that the server's API takes, as HELPER:PROTOCOL.",
);
