import type { Resource } from "nucleon/internal";

export interface MemberPair {
  ip_address: string;
  mac_address: string;
}

export interface SecurityGroup extends Resource {
  stateful: boolean;
  /** CIDRs of members whose ports this node does not know. Only a server gives them. */
  member_addresses?: string[];
  /** Those members' allowed address pairs that are prefixes, and not one address. */
  member_pairs?: MemberPair[];
}

export interface SecurityGroupRule extends Resource {
  security_group_id: string;
  direction: "ingress" | "egress";
  ethertype: "IPv4" | "IPv6";
  /** A name where the protocol has one, or else its number. */
  protocol: string | null;
  /** For ICMP, the type and the code. */
  port_range_min: number | null;
  port_range_max: number | null;
  remote_ip_prefix: string | null;
  remote_group_id: string | null;
  remote_address_group_id: string | null;
}

export interface AddressGroup extends Resource {
  addresses: string[];
}

declare module "nucleon" {
  interface ResourceOf {
    security_groups: SecurityGroup;
    security_group_rules: SecurityGroupRule;
    address_groups: AddressGroup;
  }
  interface Port {
    /** Absent: anti-spoofing only. Empty: nothing new in or out. */
    security_groups?: string[];
  }
}
