import { descriptionFlag, type FieldFlag, idFlag, type KindView, type Node, nameOf } from "nucleon/internal";
import { without } from "./prefixes.ts";
import type { AddressScope, SubnetPool } from "./resources.ts";

const subnetsOf = (node: Node, { id }: SubnetPool) => node.where("subnets", "subnetpool_id", id);

export const scopeView: KindView<AddressScope> = {
  topic: "subnet:scope",
  noun: "address scope",
  example: "campus",
  columns: {
    name: nameOf,
    "IP version": ({ ip_version }) => ip_version,
    pools: ({ id }, node) => node.where("subnetpools", "address_scope_id", id).map(nameOf),
    source: ({ source }) => source,
  },
  add: {
    summary: "Add an address scope, or change one. Routers use no NAT within it, and route nothing else into it.",
    examples: ["campus --ip-version 4"],
    flags: {
      ip_version: { summary: "The IP version of its pools.", helpValue: "4|6" },
      description: descriptionFlag,
      id: idFlag,
    },
  },
};

const lengthFlag = (summary: string): FieldFlag => ({ summary, helpValue: "LENGTH" });

export const poolView: KindView<SubnetPool> = {
  topic: "subnet:pool",
  noun: "subnet pool",
  example: "campus-v4",
  columns: {
    name: nameOf,
    prefixes: ({ prefixes }) => prefixes,
    "prefix lengths": ({ min_prefixlen, max_prefixlen }) => `${min_prefixlen} to ${max_prefixlen}`,
    "address scope": ({ address_scope_id: id }, node) => id && nameOf(node.get("address_scopes", id)),
    subnets: (pool, node) => subnetsOf(node, pool).length,
    source: ({ source }) => source,
  },
  more: (pool, node) => ({
    free_prefixes: without(
      pool.prefixes,
      subnetsOf(node, pool).map(({ cidr }) => cidr),
    ),
  }),
  add: {
    summary: "Add a subnet pool, or change one. Its subnets lie within its prefixes, and do not overlap.",
    examples: ["campus-v4 --prefix 10.64.0.0/16 --address-scope campus"],
    flags: {
      prefixes: { name: "prefix", summary: "Addresses for its subnets.", helpValue: "CIDR", type: "list" },
      address_scope_id: { name: "address-scope", summary: "Its address scope, or empty for none.", helpValue: "NAME" },
      min_prefixlen: lengthFlag("The shortest prefix of a subnet; by default 8, or 64 in IPv6."),
      default_prefixlen: {
        ...lengthFlag("What a server allocates unless asked otherwise; by default the shortest."),
        follows: "min_prefixlen",
      },
      max_prefixlen: lengthFlag("The longest prefix of a subnet; by default any."),
      description: descriptionFlag,
      id: idFlag,
    },
  },
};
