import { as, type Family, familyOf, isUnicastMac, type Option, option, type Parser, quote } from "nucleon/internal";

const only =
  (expected: string, parse: Parser<string>, fits: (value: string) => boolean): Parser<string> =>
  (text) => {
    const value = parse(text);
    if (!fits(value)) throw new Error(`${quote(text)} is not ${expected}`);
    return value;
  };

const asIpv4 = only("an IPv4 address", as.ip, (ip) => familyOf(ip) === 4);
const asUnicastMac = only("a unicast MAC address", as.mac, isUnicastMac);

const toggle = (name: string, description: string): Option<boolean> =>
  option(`agent.${name}`, as.boolean, "false", description);

const cidrs = (name: string, family: Family, fallback: string, description: string): Option<string[]> =>
  option(
    `agent.${name}`,
    as.list(only(`an IPv${family} CIDR`, as.cidr, (cidr) => familyOf(cidr) === family)),
    fallback,
    description,
  );

export const vpcOptions = {
  v2: option(
    "agent.enable_vpc_v2",
    as.boolean,
    "false",
    "In the vpc pipeline, distributed routers are flows on br-router instead of namespaces.",
  ),
  splitVlan: option(
    "agent.split_vlan",
    as.integer(2, 4094),
    "4001",
    "In the vpc pipeline, local VLANs below this serve tunnel networks.",
  ),
  inatEnat: toggle("enable_inat_enat", "With enable_vpc_v2, send service traffic to the two NAT gateways."),
  ipv6: toggle("enable_ipv6", "Turn on IPv6 in a vendor's DPDK switch."),
  ifpV6: toggle("enable_ifp_v6", "Leave IPv6 neighbour discovery between nodes to a vendor's DPDK switch."),
  bum: toggle("enable_bum", "Drop unicast for an unknown MAC instead of flooding it to the tunnels."),
  offlineSwitch: toggle("offline_switch_on", "Do MAC learning on the tunnels."),
  singleTunnel: toggle("enable_single_vxlan_tunnel", "Reach the L2 gateway without a tunnel port of its own."),
  l2GatewayIp: option("agent.l2_gateway_ip", as.optional(asIpv4), "", "The L2 gateway's tunnel endpoint."),
  inatMac: option("agent.inat_vtep_mac", asUnicastMac, "fa:01:00:00:00:02", "The MAC of the internal NAT gateway."),
  inatIp: option("agent.inat_vtep_ip", asIpv4, "172.28.0.2", "The internal NAT gateway's tunnel endpoint."),
  enatMac: option("agent.enat_vtep_mac", asUnicastMac, "fa:01:00:00:00:03", "The MAC of the endpoint NAT gateway."),
  enatIp: option("agent.enat_vtep_ip", asIpv4, "172.28.0.3", "The endpoint NAT gateway's tunnel endpoint."),
  podCidrs: cidrs("pod_fip_address", 4, "100.64.0.0/10", "The pods' own addresses, to which br-router routes nothing."),
  relayCidrs: cidrs("exclude_relay_cidr", 4, "100.125.0.0/16", "Shared services, behind the internal NAT gateway."),
  endpointCidrs: cidrs("endpoint_services_cidrs", 4, "198.19.32.0/19", "Services behind the endpoint NAT gateway."),
  systemCidrs: cidrs(
    "isolate_sys_security_cidrs",
    4,
    "127.0.0.0/8,169.254.0.0/16,224.0.0.0/3",
    "Destinations that br-router never routes.",
  ),
  systemCidrsV6: cidrs("isolate_sys_security_cidrs_v6", 6, "", "IPv6 destinations that br-router never routes."),
  tenantCidrs: cidrs(
    "isolate_tenant_cidrs",
    4,
    "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16",
    "Destinations beyond an external network's own subnets that br-router never sends there.",
  ),
  tenantCidrsV6: cidrs(
    "isolate_tenant_cidrs_v6",
    6,
    "",
    "IPv6 destinations beyond an external network's own subnets that br-router never sends there.",
  ),
};
