// Random rule sets and packets, and the reference that says what should become of each packet.
import * as fc from "fast-check";
import ipaddr from "ipaddr.js";
import { ICMP, ICMP6, SCTP, TCP, UDP } from "../support/frames.ts";

type Family = 4 | 6;

// Few enough values that rules and packets often meet, at the edges of ranges and prefixes.
const PORTS = [1, 22, 23, 255, 256, 1023, 1024, 1025, 32767, 32768, 65534, 65535];
const ICMP_TYPES = { 4: [0, 3, 8, 13], 6: [1, 128, 129, 200] };
const PREFIXES = {
  4: ["0.0.0.0/0", "172.16.0.0/12", "172.16.1.0/25", "172.16.1.127/32", "128.0.0.0/1"],
  6: ["::/0", "2001:db8::/32", "2001:db8:1::/65", "2001:db8:1::1/128", "8000::/1"],
};
/** Each is the allowed address of a port that may be in any of the groups. */
export const REMOTES = {
  4: ["172.16.1.127", "172.16.1.128", "172.32.0.1", "100.64.0.1"],
  6: ["2001:db8:1::1", "2001:db8:1:0:8000::1", "2001:db9::1", "fd99::1"],
};
export const GROUPS = ["g0", "g1", "g2"];

const perFamily = <T>(make: (family: Family) => fc.Arbitrary<T>) => fc.oneof(make(4), make(6));
const direction = fc.constantFrom("ingress", "egress");
const port = fc.constantFrom(...PORTS);
const icmpOf = (family: Family) => (family === 4 ? ICMP : ICMP6);
const protocol = (family: Family) => fc.constantFrom(TCP, UDP, SCTP, icmpOf(family), 50);

const service = (family: Family) =>
  fc.oneof(
    { weight: 1, arbitrary: fc.record({ protocol: fc.option(protocol(family), { freq: 4 }) }) },
    {
      weight: 3,
      arbitrary: fc.tuple(fc.constantFrom(TCP, UDP, SCTP), port, port).map(([protocol, a, b]) => ({
        protocol,
        port_range_min: Math.min(a, b),
        port_range_max: Math.max(a, b),
      })),
    },
    {
      weight: 1,
      arbitrary: fc.record({
        protocol: fc.constant(icmpOf(family)),
        port_range_min: fc.constantFrom(...ICMP_TYPES[family]),
        port_range_max: fc.constantFrom(null, 0, 1),
      }),
    },
  );

const remote = (family: Family) =>
  fc.oneof(
    fc.constant({}),
    fc.record({ remote_ip_prefix: fc.constantFrom(...PREFIXES[family]) }),
    fc.record({ remote_group_id: fc.constantFrom(...GROUPS) }),
    fc.constant({ remote_address_group_id: "listed" }),
  );

export interface Rule {
  security_group_id: string;
  direction: string;
  ethertype: string;
  protocol: number | null;
  port_range_min?: number;
  port_range_max?: number | null;
  remote_ip_prefix?: string;
  remote_group_id?: string;
  remote_address_group_id?: string;
}

const rule: fc.Arbitrary<Rule> = perFamily((family) =>
  fc
    .tuple(fc.constantFrom(...GROUPS), direction, service(family), remote(family))
    .map(([security_group_id, direction, ...rest]) =>
      Object.assign({ security_group_id, direction, ethertype: `IPv${family}` }, ...rest),
    ),
);

const probe = perFamily((family) =>
  fc.record({
    family: fc.constant(family),
    direction,
    remote: fc.constantFrom(...REMOTES[family]),
    protocol: protocol(family),
    port,
    icmpType: fc.constantFrom(...ICMP_TYPES[family]),
    icmpCode: fc.constantFrom(0, 1),
  }),
);

export const scenario = fc.record({
  rules: fc.array(rule, { minLength: 20, maxLength: 50 }),
  stateful: fc.boolean(),
  /** The groups of the port under test, and of each remote port. */
  own: fc.subarray(GROUPS, { minLength: 1 }),
  theirs: fc.array(fc.subarray(GROUPS), { minLength: 4, maxLength: 4 }),
  listed: fc.subarray([...PREFIXES[4], ...PREFIXES[6]], { maxLength: 4 }),
  probes: fc.array(probe, { minLength: 160, maxLength: 160 }),
});

export type Scenario = typeof scenario extends fc.Arbitrary<infer T> ? T : never;
type Probe = Scenario["probes"][number];

const within = (ip: string, cidr: string) =>
  ip.includes(":") === cidr.includes(":") && ipaddr.parse(ip).match(ipaddr.parseCIDR(cidr));

export function reference({ rules, own, theirs, listed }: Scenario, p: Probe): boolean {
  const fits = ({ port_range_min: min, port_range_max: max }: Rule) =>
    min === undefined ||
    (p.protocol === icmpOf(p.family)
      ? p.icmpType === min && (max ?? p.icmpCode) === p.icmpCode
      : min <= p.port && p.port <= Number(max));
  return rules.some(
    (r) =>
      own.includes(r.security_group_id) &&
      r.direction === p.direction &&
      r.ethertype === `IPv${p.family}` &&
      (r.protocol ?? p.protocol) === p.protocol &&
      fits(r) &&
      (!r.remote_ip_prefix || within(p.remote, r.remote_ip_prefix)) &&
      (!r.remote_group_id || theirs[REMOTES[p.family].indexOf(p.remote)].includes(r.remote_group_id)) &&
      (!r.remote_address_group_id || listed.some((cidr) => within(p.remote, cidr))),
  );
}

/** A scenario's resources. The remote ports are members only: they are bound to no host. */
export const resourcesOf = ({ rules, stateful, theirs, listed }: Scenario) => ({
  security_groups: GROUPS.map((name) => ({ name, stateful })),
  security_group_rules: rules,
  address_groups: [{ name: "listed", addresses: listed }],
  ports: theirs.map((security_groups, index) => ({
    name: `remote${index}`,
    network_id: "net",
    fixed_ips: [],
    security_groups,
    allowed_address_pairs: [REMOTES[4][index], REMOTES[6][index]],
  })),
});
