// The DHCP options that dnsmasq knows by name or by type. It skips a line that it cannot read, and says so only in its log.
import type { Family } from "../../addresses/ip.ts";
import { VALUE_TYPES, type ValueType } from "./dhcp-values.ts";

export interface KnownOption {
  code: number;
  /** Empty for one that dnsmasq takes only by number. */
  name: string;
  type: ValueType;
}

/** Each entry is `NAME=CODE`, or a bare code. */
const tableOf = (byType: { [Type in keyof typeof VALUE_TYPES]?: string }): KnownOption[] =>
  Object.entries(byType).flatMap(([type, entries]) =>
    [...entries.matchAll(/(?:(\S+)=)?(\d+)/g)].map(([, name = "", code]) => ({
      code: Number(code),
      name,
      type: VALUE_TYPES[type as keyof typeof VALUE_TYPES],
    })),
  );

export const KNOWN_OPTIONS: Record<Family, readonly KnownOption[]> = {
  4: tableOf({
    addresses: `netmask=1 router=3 dns-server=6 log-server=7 lpr-server=9 swap-server=16 policy-filter=21 28
      router-solicitation=32 static-route=33 nis-server=41 ntp-server=42 netbios-ns=44 netbios-dd=45 x-windows-fs=48
      x-windows-dm=49 nis+-server=65 mobile-ip-home=68 smtp-server=69 pop3-server=70 nntp-server=71 irc-server=74
      tftp-server-address=150 server-ip-address=255`,
    text: `12 domain-name=15 root-path=17 extension-path=18 nis-domain=40 nis+-domain=64 tftp-server=66
      bootfile-name=67 posix-timezone=100 tzdb-timezone=101`,
    uint8: `ip-forward-enable=19 non-local-source-routing=20 default-ttl=23 all-subnets-local=27 router-discovery=31
      trailer-encapsulation=34 ethernet-encap=36 tcp-ttl=37 netbios-nodetype=46`,
    uint16: "boot-file-size=13 max-datagram-reassembly=22 mtu=26 client-arch=93",
    uint32: "time-offset=2 arp-timeout=35 tcp-keepalive=38 ipv6-only=108",
    duration: "t1=58 t2=59",
    domains: "domain-search=119",
    servers: "sip-server=120",
    routes: "classless-static-route=121 249",
    opaque: "43 56 client-id=61 82 118",
    any: `netbios-scope=47 vendor-class=60 user-class=77 rapid-commit=80 client-interface-id=94 client-machine-id=97
      vendor-id-encap=125`,
  }),
  6: tableOf({
    addresses: "sip-server=22 dns-server=23 nis-server=27 nis+-server=28 sntp-server=31",
    domains: "sip-server-domain=21 domain-search=24 nis-domain=29 nis+-domain=30",
    text: "15 16 posix-timezone=41 tzdb-timezone=42 bootfile-url=59 bootfile-param=60",
    duration: "information-refresh-time=32",
    servers: "ntp-server=56",
    opaque: "17",
  }),
};

/** These run the protocol itself, so the server alone writes them. */
export const PROTOCOL_CODES: Record<Family, readonly number[]> = {
  4: [50, 51, 52, 53, 54, 55, 57, 81],
  6: [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14, 39],
};

export const DhcpCode = {
  ROUTER: 3,
  DNS_SERVER: 6,
  MTU: 26,
  T1: 58,
  T2: 59,
  CLIENT_ID: 61,
  TFTP_SERVER: 66,
  BOOTFILE_NAME: 67,
  SIP_SERVER: 120,
  ROUTES: 121,
  /** No option, but dnsmasq's way to set the header's `siaddr`. */
  NEXT_SERVER: 255,
} as const;
