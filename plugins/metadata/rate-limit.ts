// `[metadata_rate_limiting]`, as haproxy's stick tables. Each proxy counts by the caller's address.
import { as, type Node, option } from "nucleon/internal";

const seconds = as.integer(1, 86400);
const requests = as.integer(0, 2 ** 31 - 1);

export const rateLimitOptions = {
  enabled: option(
    "metadata_rate_limiting.rate_limit_enabled",
    as.boolean,
    "false",
    "Answer 429 to a guest that asks for metadata too often.",
  ),
  ipVersions: option(
    "metadata_rate_limiting.ip_versions",
    as.list(as.oneOf("4", "6")),
    "4",
    "The IP versions whose requests are limited: 4, 6 or both.",
  ),
  baseWindow: option("metadata_rate_limiting.base_window_duration", seconds, "10", "Seconds of the base window."),
  baseLimit: option("metadata_rate_limiting.base_query_rate_limit", requests, "10", "Requests in the base window."),
  burstWindow: option("metadata_rate_limiting.burst_window_duration", seconds, "10", "Seconds of the burst window."),
  burstLimit: option("metadata_rate_limiting.burst_query_rate_limit", requests, "10", "Requests in the burst window."),
};

export interface RateLimit {
  /** Each window's table, as the heading and the settings of a section. */
  tables: [heading: string, settings: string[]][];
  /** The settings of the listener. */
  rules: string[];
}

/** haproxy's condition for the requests of these IP versions. */
function conditionOf(versions: readonly string[]): string {
  if (versions.length === 2) return "";
  return ` ${versions.includes("4") ? "if" : "unless"} { dst 0.0.0.0/0 }`;
}

export function rateLimitOf(node: Node): RateLimit {
  const { enabled, ipVersions, baseWindow, baseLimit, burstWindow, burstLimit } = rateLimitOptions;
  const versions = node.option(ipVersions);
  if (!node.option(enabled) || versions.length === 0) return { tables: [], rules: [] };
  const windows = [
    { name: "base", duration: node.option(baseWindow), limit: node.option(baseLimit) },
    { name: "burst", duration: node.option(burstWindow), limit: node.option(burstLimit) },
  ];
  // An entry must outlive two windows, since haproxy's rate also weighs the one before.
  const table = (duration: number): string =>
    `stick-table type ipv6 size 100k expire ${2 * duration}s store http_req_rate(${duration}s)`;
  return {
    // A table of IPv6 addresses holds IPv4 ones too, as mapped.
    tables: windows.map(({ name, duration }) => [`backend ${name}`, [table(duration)]]),
    rules: [
      ...windows.map(({ name }, index) => `http-request track-sc${index} src table ${name}${conditionOf(versions)}`),
      ...windows.map(
        ({ limit }, index) => `http-request deny deny_status 429 if { sc${index}_http_req_rate gt ${limit} }`,
      ),
    ],
  };
}
