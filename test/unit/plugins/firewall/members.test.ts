import { expect, test } from "vitest";
import { decide } from "../../../../plugins/firewall/index.ts";
import { memberAddressesOf } from "../../../../plugins/firewall/members.ts";
import { describeNode } from "../../support/cloud.ts";

const [MAC, VIRTUAL_MAC, STRANGER_MAC] = ["fa:16:3e:00:00:05", "00:00:5e:00:01:07", "fa:16:3e:00:00:06"];
const FIXED = ["10.3.0.5/32", "fd03::5/128"];

function nodeWith(pair: string | object) {
  const { node, errors } = describeNode({
    networks: [{ name: "net" }],
    subnets: ["10.3.0.0/24", "fd03::/64"].map((cidr) => ({ network_id: "net", cidr, enable_dhcp: false })),
    security_groups: [{ name: "crew", security_group_rules: [{ direction: "ingress", remote_group_id: "crew" }] }],
    ports: [
      {
        name: "vpn",
        network_id: "net",
        mac_address: MAC,
        fixed_ips: ["10.3.0.5", "fd03::5"],
        security_groups: ["crew"],
        allowed_address_pairs: [pair],
      },
    ],
  });
  expect(errors).toEqual([]);
  return node;
}

test.each([
  ...["0.0.0.0/0", "128.0.0.0/1", "172.16.0.0/15", "10.3.0.0/24", "::/0", "2000::/3", "fd03::/64"].map((c) => [
    c,
    true,
  ]),
  ...["10.3.0.9/32", "10.3.0.128/25", "172.16.0.0/16", "fd03::9/128", "fd04::/48"].map((cidr) => [cidr, false]),
])("the pair %s is wide: %s, from a file and from a server alike", (cidr, isWide) => {
  const { security_groups, ports } = nodeWith(cidr).cloud;
  const pair = { ip_address: cidr, mac_address: MAC };
  const expected = isWide ? { cidrs: FIXED, widePairs: [pair] } : { cidrs: [...FIXED, cidr], widePairs: [] };
  expect(memberAddressesOf(security_groups[0], ports)).toEqual(expected);
  const served = { ...security_groups[0], member_addresses: FIXED, member_pairs: [pair] };
  expect(memberAddressesOf(served, [])).toEqual(expected);
});

test("a wide prefix that a server gives without a MAC counts for nobody", () => {
  const group = { ...nodeWith("10.3.0.9").cloud.security_groups[0], member_addresses: [...FIXED, "0.0.0.0/0"] };
  expect(memberAddressesOf(group, [])).toEqual({ cidrs: FIXED, widePairs: [] });
});

test("a trace admits a wide pair under the pair's own MAC only", () => {
  const node = nodeWith({ ip_address: "0.0.0.0/0", mac_address: VIRTUAL_MAC });
  const admits = (remoteMac: string) =>
    decide(node, node.cloud.ports[0], "ingress", { remote: "192.0.2.1", remoteMac, protocol: 6, port: 22 }).allowed;
  expect([VIRTUAL_MAC, MAC, STRANGER_MAC].map(admits)).toEqual([true, false, false]);
});
