// The limits of floating IPs and gateways where br-int cannot meter them: beside Neutron's OVS agent, or on an
// `external_network_bridge`. iptables enforces them in the router's namespace instead.
import {
  chains,
  digest,
  type FloatingIp,
  fixedAddressesOf,
  labelOf,
  type Node,
  opt,
  part,
  Wrap,
} from "nucleon/internal";
import { gatewayPortOf, inEachNamespace, type NamespaceInstance } from "../l3/index.ts";
import { externalDeviceOf, externalNamespaces, limitedAddresses, placeOf } from "./addresses.ts";
import { MOST_UPLINK_KBPS } from "./options.ts";
import { hasPolicies } from "./policies.ts";
import type { Direction } from "./resources.ts";
import { ruleOf } from "./rules.ts";

/** A rule here comes before SNAT, so it knows a floating IP's packets by their guest or their connection. */
const sentAs = ({ floating_ip_address: outer, fixed_ip_address: inner }: FloatingIp): string =>
  inner ? `-s ${inner}/32` : `-m conntrack --ctorigdst ${outer}`;

const policersIn = inEachNamespace(function* (node: Node, instance: NamespaceInstance) {
  const { router, role, netns } = instance;
  const port = gatewayPortOf(node, router);
  if (!port) return;
  const floatingIps = node
    .where("floatingips", "router_id", router.id)
    .filter((fip) => placeOf(node, fip) === (role === "local" ? "here" : "snat"));
  const gateway = role === "local" ? undefined : port;
  const policies = new Map(limitedAddresses(node, gateway, floatingIps).map(({ ip, policy }) => [ip, policy]));
  if (policies.size === 0) return;

  const police = (ip: string, direction: Direction, match: string): string[] => {
    const kbps = ruleOf(policies.get(ip)?.rules ?? [], "bandwidth_limit", direction)?.max_kbps;
    if (!kbps) return [];
    // The kernel keeps a name's first rate for as long as any rule has that name.
    const name = digest(`${ip}/${direction}/${kbps}`).slice(0, 15);
    const bytes = Math.min(kbps, MOST_UPLINK_KBPS) * 125;
    return [`${match} -m hashlimit --hashlimit-above ${bytes}b/s --hashlimit-name ${name} -j DROP`.trim()];
  };
  const [own] = gateway ? fixedAddressesOf(gateway, 4) : [];
  const device = externalDeviceOf(instance, port);
  // A port forwarding's replies come first, since its guest may have a floating IP of its own.
  const inOrder = floatingIps.toSorted(
    (a, b) => Number(Boolean(a.fixed_ip_address)) - Number(Boolean(b.fixed_ip_address)),
  );
  yield* chains({ netns, wrap: Wrap.L3, owner: labelOf("routers", router) }, 4, "mangle", {
    FORWARD: [`-o ${device} -j $qos-sent`],
    "qos-sent": [
      ...inOrder.flatMap((fip) => [
        ...police(fip.floating_ip_address, "egress", sentAs(fip)),
        `${sentAs(fip)} -j RETURN`,
      ]),
      ...(own && router.external_gateway_info?.enable_snat ? police(own, "egress", "") : []),
    ],
    PREROUTING: [...policies.keys()].flatMap((ip) => police(ip, "ingress", `-d ${ip}/32 -i ${device}`)),
  });
});

export const renderPolicers = part(function* (node) {
  if (hasPolicies(node) && (!node.runs("ovs") || node.option(opt.externalBridge)))
    yield* policersIn(node, externalNamespaces(node));
});
