import { asMember, del, get, knownAs, NOBODY, post, put, raw, type Step } from "./conversation.ts";

const pool = (prefixes: unknown, more: object = {}, keep?: string) =>
  post("subnetpools", { name: "pool", prefixes, ...more }, keep);
const from = (subnetpool_id: string | undefined, more: object = {}, keep?: string) =>
  post("subnets", { network_id: "$pooled", ip_version: 4, enable_dhcp: false, subnetpool_id, ...more }, keep);
const act = (action: string, ...prefixes: string[]) =>
  raw("PUT", `subnetpools/$small/${action}_prefixes`, { prefixes });
const noRoom = (step: Step, status: number) =>
  knownAs(step, `Neutron 500 SubnetAllocationError, nucleon ${status} SubnetAllocationError`);

export const addressScopes = [
  post("address-scopes", { name: "campus", ip_version: 4 }, "campus"),
  post("address-scopes", { name: "campus6", ip_version: 6, shared: true }, "campus6"),
  post("address-scopes", { name: "other", ip_version: 4 }, "elsewhere"),
  post("address-scopes", { name: "none" }),
  post("address-scopes", { ip_version: 5 }),
  put("address-scopes/$campus", { name: "site" }),
  put("address-scopes/$campus", { ip_version: 6 }),
  put("address-scopes/$campus6", { shared: false }),
  get(`address-scopes/${NOBODY}`),
  get("address-scopes?ip_version=6"),

  pool(
    ["10.70.0.0/24", "10.70.1.0/24", "10.70.4.0/26"],
    { default_prefixlen: 26, address_scope_id: "$campus" },
    "small",
  ),
  pool(["10.71.0.0/16"], { min_prefixlen: 24, max_prefixlen: 28, default_quota: 300, is_default: true }, "usual"),
  pool(["fd00:70::/48"], { address_scope_id: "$campus6", shared: true }, "six"),
  pool(["10.72.0.0/16"], { min_prefixlen: 24, address_scope_id: "$campus" }, "sibling"),
  pool(["10.73.0.0/16"], { min_prefixlen: 24, address_scope_id: "$elsewhere" }, "foreign"),
  pool([]),
  pool(["nonsense"]),
  pool(["10.74.0.0/16", "fd00:74::/48"]),
  pool(["10.74.0.0/16"], { name: "" }),
  pool(["10.74.0.0/16"], { min_prefixlen: 25, max_prefixlen: 24 }),
  pool(["10.74.0.0/16"], { max_prefixlen: 33 }),
  pool(["10.74.0.0/16"], { default_prefixlen: 7 }),
  pool(["10.74.0.0/16"], { is_default: true }),
  pool(["10.74.0.0/16"], { address_scope_id: NOBODY }),
  pool(["10.74.0.0/16"], { address_scope_id: "$campus6" }),
  pool(["10.70.1.128/25"], { address_scope_id: "$campus" }),
  get("subnetpools/$small"),
  get(`subnetpools/${NOBODY}`),
  get("subnetpools?is_default=true&fields=name&fields=prefixes"),
  put("subnetpools/$small", { prefixes: ["10.70.0.0/24"] }),
  put("subnetpools/$small", { shared: true }),

  post("networks", { name: "pooled" }, "pooled"),
  post("networks", { name: "second" }, "second"),
  from("$small", {}, "fitted"),
  from("$small", { prefixlen: 25 }),
  from("$small", { cidr: "10.70.1.0/25" }),
  from("$small", { cidr: "10.70.1.128/25", prefixlen: 25 }),
  from("$small", { allocation_pools: [{ start: "10.70.1.130", end: "10.70.1.140" }] }),
  noRoom(from("$small", { prefixlen: 24 }), 409),
  noRoom(from("$small", { network_id: "$second", cidr: "10.70.1.0/26" }), 409),
  noRoom(from("$small", { cidr: "10.75.0.0/24" }), 400),
  from("$small", { ip_version: 6 }),
  from(NOBODY),
  act("add", "10.70.2.0/23"),
  act("add", "10.72.0.0/24"),
  act("remove", "10.70.3.0/24"),
  act("remove", "10.70.4.0/27"),
  from("$sibling"),
  from("$foreign"),
  from(undefined, { cidr: "10.75.0.0/24" }),
  from("$six", { ip_version: 6 }),
  get("networks/$pooled?fields=ipv4_address_scope&fields=ipv6_address_scope"),
  get("subnets?subnetpool_id=$sibling&fields=cidr"),
  put("subnets/$fitted", { subnetpool_id: "$sibling" }),
  put("subnetpools/$sibling", { address_scope_id: "$elsewhere" }),

  from(undefined, { network_id: "$second", use_default_subnetpool: true }),
  from(undefined, { network_id: "$second", use_default_subnetpool: true, ip_version: 6 }),
  from("$usual", { network_id: "$second", use_default_subnetpool: true }),
  from("$usual", { network_id: "$second", prefixlen: 23 }),
  from("$usual", { network_id: "$second", prefixlen: 29 }),
  from("$usual", { network_id: "$second" }),
  from("$foreign", { network_id: "$second" }),

  knownAs(act("add", "10.70.8.0/24"), "Neutron 400 NetworkAddressScopeAffinityError, nucleon 200"),
  post("networks", { name: "late" }, "late"),
  from(undefined, { network_id: "$late", cidr: "10.76.0.0/24" }, "joining"),
  raw("PUT", "subnetpools/$foreign/onboard_network_subnets", { network_id: "$late" }),
  get("networks/$late?fields=ipv4_address_scope"),

  ...asMember(
    "alice",
    get("subnetpools?fields=prefixes"),
    get("address-scopes?fields=name"),
    get("subnetpools/$small"),
    post("address-scopes", { ip_version: 4, shared: true }),
    pool(["10.77.0.0/16"], { shared: true }),
    pool(["10.77.0.0/16"], { address_scope_id: "$campus" }),
    pool(["fd00:77::/48"], { address_scope_id: "$campus6" }, "hers"),
    put("subnetpools/$hers", { name: "mine" }),
    del("subnetpools/$hers"),
    del("subnetpools/$six"),
  ),

  del("subnetpools/$small"),
  del("address-scopes/$campus"),
  ...["pooled", "second", "late"].map((name) => del(`networks/$${name}`)),
  ...["small", "usual", "six", "sibling", "foreign"].map((name) => del(`subnetpools/$${name}`)),
  ...["campus", "campus6", "elsewhere"].map((name) => del(`address-scopes/$${name}`)),
];
