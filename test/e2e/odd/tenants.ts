// Odd but well-formed resources: every special address in every role, edge prefixes, and extreme sizes.

import * as fc from "fast-check";
import { anyAddress, type Family, familyOf, ipFromNumber, LIMITS, rangeOf } from "nucleon/internal";
import { ADDRESS_LIMITS } from "../../../plugins/firewall/index.ts";
import { manyAddresses } from "../../unit/support/addresses.ts";

/** One request, or one edit of a file. References are names. A change that is refused is left out, and the rest go on. */
export type Change =
  /** Of several with one name, the first that is accepted stands. */
  | { add: string; name: string; fields: Record<string, unknown> }
  | { extend: string; name: string; list: string; items: unknown[] }
  | { attach: string; subnet?: string; port?: string };

const words = (text: string): string[] => text.trim().split(/\s+/);

const SPECIAL = {
  4: words(`0.0.0.0 0.0.0.1 0.255.255.255 127.0.0.1 127.255.255.254 169.254.0.1 169.254.64.1 169.254.169.254 224.0.0.1
    239.255.255.255 240.0.0.1 255.255.255.254 255.255.255.255 100.64.0.1 192.0.0.0 192.88.99.1 198.18.0.1 1.0.0.0
    223.255.255.255 198.51.100.11 203.0.113.1`),
  6: words(`:: ::1 ::2 ::10.0.0.1 ::ffff:0:0 ::ffff:10.0.0.1 ::ffff:0:a00:1 ::1:0:0:1 64:ff9b::a00:1 100::1 2001::1 2002::1
    fe80:: fe80::1 fe80::a9fe:a9fe fe80::5efe:a00:1 febf::1 fec0::1 fc00:: fd00::5efe:a00:1 ff02::1 ff0e::1
    ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff`),
};
const LENGTHS = {
  4: [0, 1, 2, 4, 8, 16, 18, 24, 29, 30, 31, 32],
  6: [0, 1, 3, 10, 48, 63, 64, 65, 96, 120, 126, 127, 128],
};
const ORDINARY = { 4: ["10.7.0.0/24", "172.30.0.0/24"], 6: ["2001:db8:7::/64", "2001:db8:e::/64"] };
const FAR = { 4: "192.0.2.0/24", 6: "2001:db8:f::/48" };
const MACS = words(`00:00:00:00:00:00 00:00:00:00:00:01 ff:ff:ff:ff:ff:ff 01:00:5e:00:00:01 33:33:00:00:00:01
  00:00:5e:00:01:01 fe:ff:ff:ff:ff:ff fa:16:3f:00:00:01 02:00:00:00:00:00`);

const oneOf = fc.constantFrom;
const some = <T>(item: fc.Arbitrary<T>, most: number) => fc.array(item, { minLength: most, maxLength: most });
const sometimes = <T>(item: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), item);

const special = (family: Family) => oneOf(...SPECIAL[family]);
const oddPrefix = (family: Family, lengths = LENGTHS[family]) =>
  fc
    .tuple(fc.oneof(special(family), oneOf(...ORDINARY[family].map((cidr) => cidr.split("/")[0]))), oneOf(...lengths))
    .map(([ip, length]) => `${ip}/${length}`);

/** The addresses at, and just beyond, both ends of a prefix. */
function edgeOf(cidr: string) {
  const { first, last } = rangeOf(cidr);
  const edges = [first - 1n, first, first + 1n, first + 2n, first + 9n, last - 1n, last, last + 1n];
  return oneOf(...edges.map((value) => ipFromNumber(value, familyOf(cidr))));
}
const oddAddress = (cidr: string) => fc.oneof(special(familyOf(cidr)), edgeOf(cidr));

/** With two odd ends, nearly every route would be refused. */
function oddRoute(cidr: string) {
  const family = familyOf(cidr);
  const neighbour = ipFromNumber(rangeOf(cidr).first + 9n, family);
  return fc.oneof(
    fc.record({ destination: oddPrefix(family), nexthop: fc.oneof(oneOf(neighbour), edgeOf(cidr)) }),
    fc.record({
      destination: oneOf(anyAddress(family), FAR[family]),
      nexthop: fc.oneof(edgeOf(cidr), oddAddress(cidr)),
    }),
  );
}

const add = (collection: string, name: string, fields: object): Change => ({
  add: collection,
  name,
  fields: { ...fields },
});
const extend =
  (collection: string, name: string, list: string) =>
  (item: unknown): Change => ({
    extend: collection,
    name,
    list,
    items: [item],
  });

type Changes = fc.Arbitrary<Change[]>;
const inTurn = (...parts: Changes[]): Changes => fc.tuple(...parts).map((lists) => lists.flat());
const just = (...changes: Change[]): Changes => fc.constant(changes);
const each = <T>(count: number, item: fc.Arbitrary<T>, change: (value: T, index: number) => Change): Changes =>
  some(item, count).map((values) => values.map(change));

function subnet(network_id: string, cidr: string, isExternal: boolean): Changes {
  const family = familyOf(cidr);
  const name = `${network_id}-v${family}`;
  const mode = family === 6 ? sometimes(oneOf("slaac", "dhcpv6-stateless", "dhcpv6-stateful")) : fc.constant(undefined);
  const fields = fc.record({
    gateway_ip: sometimes(fc.oneof(oddAddress(cidr), oddAddress(cidr), fc.constant(null))),
    enable_dhcp: oneOf(!isExternal, !isExternal, isExternal),
    allocation_pools: sometimes(some(fc.record({ start: edgeOf(cidr), end: edgeOf(cidr) }), 1)),
    mode,
  });
  const plain = { network_id, cidr, ip_version: family };
  return inTurn(
    each(4, fields, ({ mode, ...odd }) =>
      add("subnets", name, { ...plain, ...odd, ipv6_ra_mode: mode, ipv6_address_mode: mode }),
    ),
    just(add("subnets", name, { ...plain, enable_dhcp: false })),
    each(isExternal ? 0 : 2, oddAddress(cidr), extend("subnets", name, "dns_nameservers")),
    each(isExternal ? 0 : 3, oddRoute(cidr), extend("subnets", name, "host_routes")),
  );
}

/** With no gateway, or one on the cloud's own external network, or on an odd one. */
function router(tenant: string, inside: string[], outside: string[]): Changes {
  const out = `${tenant}-out`;
  return fc
    .tuple(oneOf(undefined, "public", out, out), fc.boolean(), fc.boolean())
    .chain(([exit, distributed, enable_snat]) => {
      const links = [...inside, ...(exit === out ? outside : [])];
      const route = oneOf(...links).chain(oddRoute);
      const address = sometimes(exit === out ? oddAddress(outside[0]) : fc.constant(undefined));
      return inTurn(
        exit === out
          ? inTurn(
              just(add("networks", out, { "router:external": true })),
              ...outside.map((cidr) => subnet(out, cidr, true)),
            )
          : just(),
        each(exit === out ? 1 : 0, edgeOf(outside[0]), (ip_address) =>
          add("routers", tenant, {
            distributed,
            external_gateway_info: { network_id: out, external_fixed_ips: [{ ip_address }] },
          }),
        ),
        just(
          add("routers", tenant, { distributed, external_gateway_info: exit && { network_id: exit, enable_snat } }),
          add("routers", tenant, { distributed }),
          ...[4, 6].flatMap((family): Change[] => {
            const [subnet, port] = [`${tenant}-v${family}`, `${tenant}-iface${family}`];
            // A subnet whose gateway the router cannot hold is joined by a port.
            return [
              { attach: tenant, subnet },
              add("ports", port, { network_id: tenant, fixed_ips: [{ subnet_id: subnet }] }),
              { attach: tenant, port },
            ];
          }),
        ),
        each(6, route, extend("routers", tenant, "routes")),
        each(exit ? 4 : 0, address, (floating_ip_address) =>
          add("floatingips", tenant, { floating_network_id: exit, floating_ip_address, port_id: `${tenant}-vm` }),
        ),
      );
    });
}

const anyPrefix = fc.oneof(oddPrefix(4), oddPrefix(6));
const ethertypeOf = (prefix: string): string => `IPv${familyOf(prefix)}`;

function filters(tenant: string): Changes {
  const service = fc.oneof(
    fc.record({ protocol: oneOf(null, ...words("0 1 2 4 41 43 44 50 51 58 59 60 112 132 135 255")) }),
    fc.record({
      protocol: oneOf("tcp", "udp", "sctp", "dccp", "icmp"),
      port_range_min: oneOf(0, 1, 255, 65535),
      port_range_max: oneOf(null, 0, 255, 65534, 65535),
    }),
  );
  const rule = fc.tuple(
    service,
    anyPrefix,
    oneOf("ingress", "egress"),
    oneOf("prefix", "prefix", "addresses", "group"),
  );
  const rate = oneOf(0, 1, 8, 4_294_968, 2 ** 31 - 1);
  const limit = (direction: string) =>
    fc.record({ type: oneOf("bandwidth_limit"), direction: oneOf(direction), max_kbps: rate, max_burst_kbps: rate });
  return inTurn(
    some(anyPrefix, 8).map((addresses) => [add("address_groups", tenant, { addresses })]),
    fc.boolean().map((stateful) => [add("security_groups", tenant, { stateful })]),
    each(5, rule, ([fields, prefix, direction, remote], index) =>
      add("security_group_rules", `${tenant}-${index}`, {
        security_group_id: tenant,
        direction,
        ethertype: ethertypeOf(prefix),
        ...fields,
        ...{
          prefix: { remote_ip_prefix: prefix },
          addresses: { remote_address_group_id: tenant },
          group: { remote_group_id: tenant },
        }[remote],
      }),
    ),
    fc.tuple(limit("ingress"), limit("egress")).map((rules) => [add("qos_policies", tenant, { rules })]),
    just(add("metering_labels", tenant, {})),
    each(
      2,
      fc.tuple(anyPrefix, oneOf("source_ip_prefix", "destination_ip_prefix"), fc.boolean()),
      ([prefix, field, excluded], index) =>
        add("metering_label_rules", `${tenant}-${index}`, {
          metering_label_id: tenant,
          direction: "egress",
          excluded,
          [field]: prefix,
        }),
    ),
  );
}

function guest(tenant: string, inside: string[]): Changes {
  const name = `${tenant}-vm`;
  const plain = { network_id: tenant, "binding:host_id": "n1", security_groups: [tenant] };
  const fields = fc.record({
    mac_address: sometimes(oneOf(...MACS)),
    fixed_ips: sometimes(
      fc.subarray(inside).chain((cidrs) => fc.tuple(...cidrs.map((cidr) => fc.record({ ip_address: edgeOf(cidr) })))),
    ),
    qos_policy_id: sometimes(oneOf(tenant)),
  });
  const option = oneOf<Family[]>(4, 6).chain((ip_version) =>
    fc.record({
      ip_version: oneOf(ip_version),
      opt_name: oneOf(...words("dns-server ntp-server router netmask broadcast server-ip-address mtu 121 224")),
      opt_value: fc.oneof(special(ip_version), oddPrefix(ip_version)),
    }),
  );
  const pair = fc.record({
    ip_address: fc.oneof(anyPrefix, ...inside.map(oddAddress)),
    mac_address: sometimes(oneOf(...MACS)),
  });
  return inTurn(
    each(2, fields, (odd) => add("ports", name, { ...plain, ...odd })),
    just(add("ports", name, plain), add("ports", name, { ...plain, fixed_ips: [] })),
    each(4, pair, extend("ports", name, "allowed_address_pairs")),
    each(2, option, extend("ports", name, "extra_dhcp_opts")),
  );
}

/** A network with a guest and a router, and much that is odd about each. */
export function oddTenant(name: string): Changes {
  // Most prefixes are too wide or too special for a subnet, so those that are not come up more often.
  const cidrs = (index: number) =>
    fc.tuple(
      ...([4, 6] as const).map((family) =>
        fc.oneof(oneOf(ORDINARY[family][index]), oddPrefix(family), oddPrefix(family, LENGTHS[family].slice(5))),
      ),
    );
  const mtu = fc.option(oneOf(68, 575, 1279, 1280, 65535), { nil: undefined, freq: 2 });
  return fc
    .tuple(cidrs(0), cidrs(1), mtu)
    .chain(([inside, outside, mtu]) =>
      inTurn(
        just(add("networks", name, { mtu }), add("networks", name, {})),
        ...inside.map((cidr) => subnet(name, cidr, false)),
        filters(name),
        guest(name, inside),
        router(name, inside, outside),
      ),
    );
}

/** Chance leaves nothing out here: each special address, alone and as a prefix, in the roles that take many. */
export function thoroughTenant(name: string): Change[] {
  const vm = `${name}-vm`;
  const ofFamily = (family: Family): Change[] => {
    const [subnet, cidr] = [`${name}-v${family}`, ORDINARY[family][0]];
    const nexthop = ipFromNumber(rangeOf(cidr).first + 9n, family);
    const rule = { security_group_id: name, direction: "egress", ethertype: `IPv${family}` };
    return [
      { attach: name, subnet },
      add("security_group_rules", subnet, { ...rule, remote_address_group_id: name }),
      ...SPECIAL[family].flatMap((ip) => [
        extend("routers", name, "routes")({ destination: ip, nexthop }),
        extend("ports", vm, "allowed_address_pairs")({ ip_address: ip }),
        add("security_group_rules", `${name}-${ip}`, { ...rule, remote_ip_prefix: ip }),
      ]),
    ];
  };
  return [
    add("networks", name, {}),
    ...([4, 6] as const).map((family) =>
      add("subnets", `${name}-v${family}`, { network_id: name, ip_version: family, cidr: ORDINARY[family][0] }),
    ),
    add("address_groups", name, { addresses: [...SPECIAL[4], ...SPECIAL[6], "0.0.0.0/0", "::/0"] }),
    add("security_groups", name, {}),
    add("ports", vm, { network_id: name, "binding:host_id": "n1", security_groups: [name] }),
    add("routers", name, { distributed: true, external_gateway_info: { network_id: "public" } }),
    ...ofFamily(4),
    ...ofFamily(6),
  ];
}

/** Routes over external gateways that are outside their subnets. None is a default route, so the gateways stay in use. */
export function farGatewayTenant(name: string, gatewayIs: "far" | "inner"): Change[] {
  const around = (family: Family) => (gatewayIs === "far" ? FAR[family] : ORDINARY[family][0]);
  const out = `${name}-out`;
  const hostIn = (cidr: string) => ipFromNumber(rangeOf(cidr).first + 9n, familyOf(cidr));
  const families = [4, 6] as const;
  return [
    add("networks", name, {}),
    add("networks", out, { "router:external": true }),
    ...families.flatMap((ip_version) => [
      add("subnets", `${name}-v${ip_version}`, { network_id: name, ip_version, cidr: ORDINARY[ip_version][0] }),
      add("subnets", `${out}-v${ip_version}`, {
        network_id: out,
        ip_version,
        cidr: ORDINARY[ip_version][1],
        gateway_ip: hostIn(around(ip_version)),
        enable_dhcp: false,
      }),
    ]),
    add("ports", `${name}-vm`, { network_id: name, "binding:host_id": "n1" }),
    add("routers", name, { external_gateway_info: { network_id: out } }),
    ...families.flatMap((family) => {
      const [gateway, nexthop] = [around(family), ORDINARY[family][1]].map(hostIn);
      const routes = LENGTHS[family].slice(1).map((length) => ({ destination: `${gateway}/${length}`, nexthop }));
      return [{ attach: name, subnet: `${name}-v${family}` }, ...routes.map(extend("routers", name, "routes"))];
    }),
  ];
}

/** Each list one entry past its limit, and then as long as it may be: in a file, and in a request. */
export function hugeTenant(name: string): Change[] {
  const sizes = (most: number, ...smaller: number[]) => [most + 1, most, ...smaller];
  const ips = (count: number, first: string) => manyAddresses(count, first).map((cidr) => cidr.split("/")[0]);
  const routes = (count: number) => manyAddresses(count).map((destination) => ({ destination, nexthop: "10.8.0.9" }));
  const longest = (
    collection: string,
    of: string,
    list: string,
    counts: number[],
    items: (count: number) => unknown[],
  ) => counts.map((count): Change => ({ extend: collection, name: of, list, items: items(count) }));
  const [v4, v6, vm] = ["v4", "v6", "vm"].map((part) => `${name}-${part}`);
  return [
    add("networks", name, {}),
    ...sizes(LIMITS.allocation_pools).map((count) =>
      add("subnets", v4, {
        network_id: name,
        ip_version: 4,
        cidr: "10.0.0.0/8",
        allocation_pools: ips(count, "10.1.0.0").map((start, n) => ({
          start,
          end: n < count - 1 ? start : "10.2.0.0",
        })),
      }),
    ),
    add("subnets", v6, {
      network_id: name,
      ip_version: 6,
      cidr: "2001:db8:8::/64",
      ipv6_ra_mode: "slaac",
      ipv6_address_mode: "slaac",
    }),
    ...longest("subnets", v4, "host_routes", sizes(LIMITS.host_routes, 26, 20), routes),
    ...longest("subnets", v6, "dns_nameservers", sizes(LIMITS.dns_nameservers, 5), (count) =>
      ips(count, "2001:db8:aaaa:bbbb:cccc:dddd:eeee:1000"),
    ),
    add("routers", name, { distributed: true, external_gateway_info: { network_id: "public" } }),
    { attach: name, subnet: v4 },
    { attach: name, subnet: v6 },
    ...longest("routers", name, "routes", sizes(LIMITS.routes, 30), routes),
    add("security_groups", name, {}),
    ...sizes(LIMITS.fixed_ips - 1, 256).map((count) =>
      add("ports", vm, {
        network_id: name,
        "binding:host_id": "n1",
        security_groups: [name],
        fixed_ips: Array(count).fill({ subnet_id: v4 }),
      }),
    ),
    ...longest("ports", vm, "allowed_address_pairs", sizes(LIMITS.allowed_address_pairs, 10), (count) =>
      manyAddresses(count).map((ip_address, n) => ({
        ip_address,
        mac_address: `02:00:00:00:00:${(n % 256).toString(16).padStart(2, "0")}`,
      })),
    ),
    ...sizes(ADDRESS_LIMITS.group).map((count) => add("address_groups", name, { addresses: manyAddresses(count) })),
    add("security_group_rules", name, { security_group_id: name, direction: "ingress", remote_address_group_id: name }),
  ];
}
