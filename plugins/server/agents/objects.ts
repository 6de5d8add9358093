import { DeviceOwner, indexBy, unique } from "nucleon/internal";
import { pick } from "../api/resource.ts";
import { rulesByPolicy } from "../resources/qos.ts";
import { hostsOf } from "../resources/router-ports.ts";
import { PHYSNET, SEGMENT, TYPE } from "../resources/segments.ts";
import type { AddressGroup, Agent, Network, Port, QosPolicy, Standard, Subnet } from "../storage/tables.ts";
import type { Transaction } from "../storage/transaction.ts";
import { activeOn } from "./l2population.ts";

// Resources as oslo.versionedobjects, which is how `bulk_pull` and `push` carry them.

const wrap = (name: string, version: string, data: object): object => ({
  "versioned_object.name": name,
  "versioned_object.namespace": "versionedobjects",
  "versioned_object.version": version,
  "versioned_object.data": data,
});

const common = (row: Standard & { name: string }): object =>
  pick(row, "id", "name", "project_id", "description", "revision_number", "created_at", "updated_at");

const segmentObject = (network: Network): object =>
  wrap("NetworkSegment", "1.0", {
    id: network.id,
    network_id: network.id,
    network_type: network[TYPE],
    physical_network: network[PHYSNET],
    segmentation_id: network[SEGMENT],
  });

export const networkObject = (network: Network): object =>
  wrap("Network", "1.1", {
    ...common(network),
    ...pick(network, "status", "admin_state_up", "shared", "mtu", "qos_policy_id"),
    security: wrap("NetworkPortSecurity", "1.0", pick(network, "id", "port_security_enabled")),
    segments: [segmentObject(network)],
  });

export const subnetObject = (subnet: Subnet): object =>
  wrap("Subnet", "1.1", {
    ...common(subnet),
    ...pick(
      subnet,
      "network_id",
      "ip_version",
      "cidr",
      "gateway_ip",
      "enable_dhcp",
      "ipv6_ra_mode",
      "ipv6_address_mode",
    ),
    allocation_pools: subnet.allocation_pools.map((pool) => wrap("IPAllocationPool", "1.0", pool)),
    dns_nameservers: subnet.dns_nameservers.map((address, order) => wrap("DNSNameServer", "1.0", { address, order })),
    host_routes: subnet.host_routes.map((route) => wrap("Route", "1.0", route)),
  });

/** `routerHosts` are where a distributed interface's router runs. */
function portObject(port: Port, network: Network, routerHosts: readonly string[]): object {
  const binding = (name: string, host: string, vif_type: string, status: string): object =>
    wrap(name, "1.0", {
      port_id: port.id,
      host,
      vif_type,
      status,
      vnic_type: port["binding:vnic_type"],
      profile: port["binding:profile"],
      vif_details: JSON.stringify(port["binding:vif_details"]),
    });
  const boundOn = port["binding:vif_type"] === "ovs" ? [port["binding:host_id"]] : routerHosts;
  return wrap("Port", "1.7", {
    ...common(port),
    ...pick(
      port,
      "network_id",
      "mac_address",
      "admin_state_up",
      "device_id",
      "device_owner",
      "status",
      "qos_policy_id",
    ),
    qos_network_policy_id: network.qos_policy_id,
    fixed_ips: port.fixed_ips.map((ip) => wrap("IPAllocation", "1.0", ip)),
    allowed_address_pairs: port.allowed_address_pairs.map((pair) => wrap("AllowedAddressPair", "1.0", pair)),
    dhcp_options: port.extra_dhcp_opts.map((option) => wrap("ExtraDhcpOpt", "1.0", option)),
    dns: port.dns_name ? wrap("PortDNS", "1.1", pick(port, "dns_name")) : null,
    security: wrap("PortSecurity", "1.0", pick(port, "id", "port_security_enabled")),
    security_group_ids: port.security_groups,
    bindings: [binding("PortBinding", port["binding:host_id"], port["binding:vif_type"], "ACTIVE")],
    distributed_bindings: routerHosts.map((host) =>
      binding("DistributedPortBinding", host, "ovs", activeOn(port).includes(host) ? "ACTIVE" : "DOWN"),
    ),
    binding_levels: boundOn.map((host) =>
      wrap("PortBindingLevel", "1.1", { host, level: 0, driver: "openvswitch", segment: segmentObject(network) }),
    ),
  });
}

export async function portObjects(db: Transaction, ports: readonly Port[]): Promise<object[]> {
  const networks = indexBy(
    await db.all("networks", { id: unique(ports.map((port) => port.network_id)) }),
    ({ id }) => id,
  );
  const objects = [];
  for (const port of ports) {
    const router =
      port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE ? await db.find("routers", port.device_id) : undefined;
    const hosts = router ? unique([...(await hostsOf(db, router)), ...port.wired_on]) : [];
    objects.push(portObject(port, networks.get(port.network_id) as Network, hosts));
  }
  return objects;
}

export async function policyObjects(db: Transaction, policies: readonly QosPolicy[]): Promise<object[]> {
  const rules = await rulesByPolicy(db, policies);
  return policies.map((policy) =>
    wrap("QosPolicy", "1.10", {
      ...common(policy),
      ...pick(policy, "shared", "is_default"),
      rules: (rules.get(policy.id) ?? []).map(({ type, ...rule }) =>
        wrap(type === "dscp_marking" ? "QosDscpMarkingRule" : "QosBandwidthLimitRule", "1.5", rule),
      ),
    }),
  );
}

export const addressGroupObject = (group: AddressGroup): object =>
  wrap("AddressGroup", "1.2", {
    ...common(group),
    addresses: group.addresses.map((address) => wrap("AddressAssociation", "1.0", { address })),
  });

export const agentObject = (agent: Agent): object =>
  wrap("Agent", "1.1", { ...agent, configurations: JSON.stringify(agent.configurations) });

export const dvrMacsOf = async (db: Transaction): Promise<object[]> =>
  (await db.all("dvr_macs")).map(({ id, mac_address }) => ({ host: id, mac_address }));
