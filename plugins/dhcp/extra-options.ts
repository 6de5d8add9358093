import { type DhcpOption, type Family, familyOf, parseIp, parsePrefixed } from "nucleon";

const wordsOf = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

/** The names that dnsmasq knows. It skips a line with any other, and says so only in its log. */
const NAMES: Record<Family, Set<string>> = {
  4: wordsOf(`
  netmask time-offset router dns-server log-server lpr-server boot-file-size domain-name swap-server root-path
  extension-path ip-forward-enable non-local-source-routing policy-filter max-datagram-reassembly default-ttl mtu
  all-subnets-local router-discovery router-solicitation static-route trailer-encapsulation arp-timeout
  ethernet-encap tcp-ttl tcp-keepalive nis-domain nis-server ntp-server netbios-ns netbios-dd netbios-nodetype
  netbios-scope x-windows-fs x-windows-dm t1 t2 vendor-class nis+-domain nis+-server tftp-server bootfile-name
  mobile-ip-home smtp-server pop3-server nntp-server irc-server user-class rapid-commit client-arch
  client-interface-id client-machine-id posix-timezone tzdb-timezone ipv6-only domain-search sip-server
  classless-static-route vendor-id-encap tftp-server-address server-ip-address`),
  6: wordsOf(`
  sip-server-domain sip-server dns-server domain-search nis-server nis+-server nis-domain nis+-domain sntp-server
  information-refresh-time posix-timezone tzdb-timezone ntp-server bootfile-url bootfile-param`),
};

const isNumber = (name: string): boolean => /^\d+$/.test(name);

/** It says who the client is, so it belongs in the hosts file. */
export const isClientId = ({ opt_name, ip_version }: DhcpOption): boolean =>
  ip_version === 4 && ["client-id", "61"].includes(opt_name);

export const isKnownOption = (option: DhcpOption): boolean =>
  isNumber(option.opt_name)
    ? Number(option.opt_name) >= 1 && Number(option.opt_name) <= (option.ip_version === 4 ? 255 : 65535)
    : NAMES[option.ip_version].has(option.opt_name) || isClientId(option);

/** Inside quotes, dnsmasq gives no meaning to a comma, a hash or a space. */
export const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&")}"`;

export const isHexBytes = (text: string): boolean => /^[0-9a-f]{1,2}(:[0-9a-f]{1,2})+$/i.test(text);

/** dnsmasq wants an IPv6 address in brackets. */
export const addressText = (ip: string): string => (familyOf(ip) === 6 ? `[${ip}]` : ip);

/** A list of addresses, numbers or search domains, or a run of bytes, is given as such. Anything else is one text. */
function valueText({ opt_name, opt_value, ip_version }: DhcpOption): string {
  const items = opt_value.split(",").map((item) => item.trim().replace(/^\[(.*)\]$/, "$1"));
  const isSearchList = ["domain-search", ip_version === 4 ? "119" : "24"].includes(opt_name);
  if (isHexBytes(opt_value) && !(ip_version === 6 && parseIp(opt_value))) return opt_value;
  if (items.every((item) => parsePrefixed(item) && familyOf(item) === ip_version))
    return items.map(addressText).join(",");
  if (items.every((item) => (isSearchList ? /^[\w.-]+$/ : /^-?\d+$/).test(item))) return items.join(",");
  return quoted(opt_value);
}

/** A line of the options file. With no value, the option is not sent. */
export function optionLine(tag: string, family: Family, name: string, value: string): string {
  const prefix = family === 6 ? "option6:" : isNumber(name) ? "" : "option:";
  return `tag:${tag},${prefix}${name}${value && `,${value}`}`;
}

export const extraOptionLine = (tag: string, option: DhcpOption): string =>
  optionLine(tag, option.ip_version, option.opt_name, option.opt_value && valueText(option));

export const optionNames = (family: Family): Iterable<string> => NAMES[family];
