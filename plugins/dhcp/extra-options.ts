// A port's own options, as lines of dnsmasq's options file.
import {
  DhcpCode,
  type DhcpValue,
  type Family,
  familyOf,
  type ParsedOption,
  type Port,
  parseDhcpOptions,
} from "nucleon/internal";

/** Inside quotes, dnsmasq gives no meaning to a comma, a hash or a space. */
const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&")}"`;

/** dnsmasq wants an IPv6 address in brackets. */
export const addressText = (ip: string): string => (familyOf(ip) === 6 ? `[${ip}]` : ip);

const valueText = ({ form, items }: DhcpValue): string =>
  items.map((item) => (form === "text" ? quoted(item) : form === "addresses" ? addressText(item) : item)).join(",");

/** A line of the options file. It applies to a client that has all of the tags. */
export function optionLine(tags: readonly string[], family: Family, name: string, value: string): string {
  const prefix = family === 6 ? "option6:" : /^\d+$/.test(name) ? "" : "option:";
  return `${tags.map((tag) => `tag:${tag},`).join("")}${prefix}${name}${value && `,${value}`}`;
}

/** Options that are never written empty: dnsmasq does not check for a value, and would crash for the whole network. */
const NEEDS_VALUE: readonly number[] = [
  DhcpCode.T1,
  DhcpCode.T2,
  DhcpCode.TFTP_SERVER,
  DhcpCode.BOOTFILE_NAME,
  DhcpCode.NEXT_SERVER,
];

export function extraOptionLines(portTag: string, options: readonly ParsedOption[]): string[] {
  const isSent = ({ family, code, value }: ParsedOption): boolean =>
    family === 6 || (code !== DhcpCode.CLIENT_ID && (value !== undefined || !NEEDS_VALUE.includes(code)));
  return options
    .filter(isSent)
    .map(({ tags, family, name, value }) =>
      optionLine([portTag, ...tags], family, name, value ? valueText(value) : ""),
    );
}

/**
 * The client id of an InfiniBand port, the only kind that is honoured: dnsmasq gives a host's address to any MAC that
 * sends its client id. An InfiniBand client sends no MAC, but an id that ends in the GUID from which its port's MAC is
 * made (RFC 4390), so it cannot be another port's.
 */
export function infinibandIdOf({ extra_dhcp_opts, mac_address }: Port): string | undefined {
  const { parsed } = parseDhcpOptions(extra_dhcp_opts);
  const id = parsed.find(({ family, code }) => family === 4 && code === DhcpCode.CLIENT_ID)?.value?.items[0];
  const guid = /^ff:00:00:00:00:00:02:00:00:02:c9:00:(.{8}):\w\w:\w\w:(.{8})$/.exec(id?.toLowerCase() ?? "");
  return guid?.slice(1).join(":") === mac_address ? guid?.[0] : undefined;
}
