import type { Config } from "nucleon/internal";
import type { ApiPlugin } from "../api/routes.ts";
import { type ServicePlugin, serverOpt } from "../options.ts";
import { addressGroupRoutes, addressGroups } from "./address-groups.ts";
import { agents, dhcpSchedulerRoutes, l3SchedulerRoutes, zoneRoute } from "./agents.ts";
import { floatingIps } from "./floating-ips.ts";
import { meteringLabelRules, meteringLabels } from "./metering.ts";
import { networks } from "./networks.ts";
import { ports } from "./ports.ts";
import { bandwidthLimitRules, dscpMarkingRules, qosPolicies, ruleTypeRoutes } from "./qos.ts";
import { quotaRoutes } from "./quotas.ts";
import { interfaceRoutes } from "./router-interfaces.ts";
import { extraRouteRoutes, routers } from "./routers.ts";
import { securityGroupRules } from "./security-group-rules.ts";
import { securityGroups } from "./security-groups.ts";
import { subnets } from "./subnets.ts";

const CORE_PLUGIN: ApiPlugin = {
  resources: [networks, subnets, ports, securityGroups, securityGroupRules, addressGroups, agents],
  routes: [...addressGroupRoutes, ...dhcpSchedulerRoutes, ...quotaRoutes, zoneRoute],
  extensions: {
    "address-group": "Address groups",
    agent: "Agents",
    "allowed-address-pairs": "Address pairs on ports",
    // The openstack client looks this one up by its name.
    availability_zone: "Availability Zone",
    binding: "Port binding",
    dhcp_agent_scheduler: "DHCP scheduler",
    "empty-string-filtering": "Filtering by empty text",
    "external-net": "External networks",
    extra_dhcp_opt: "DHCP options on ports",
    "filter-validation": "Unknown filters are refused",
    "ip-substring-filtering": "Filtering ports by a part of an address",
    "net-mtu": "Network MTU",
    "net-mtu-writable": "Setting a network's MTU",
    pagination: "Pagination",
    "port-mac-address-regenerate": "A new MAC address for a port",
    "port-security": "Port security",
    "port-security-groups-filtering": "Filtering ports by security group",
    "project-id": "project_id beside tenant_id",
    provider: "Provider networks",
    quota_details: "Quota usage",
    quotas: "Quotas",
    "revision-if-match": "If-Match on a revision",
    "security-group": "Security groups",
    "security-groups-normalized-cidr": "normalized_cidr on rules",
    "security-groups-remote-address-group": "Address groups as a rule's remote",
    sorting: "Sorting",
    "standard-attr-description": "Descriptions",
    "standard-attr-revisions": "Revision numbers",
    "standard-attr-tag": "Tags",
    "standard-attr-timestamp": "Times of creation and change",
    "stateful-security-group": "Stateless security groups",
  },
};

const SERVICE_PLUGINS: Record<ServicePlugin, ApiPlugin> = {
  router: {
    resources: [routers, floatingIps],
    routes: [...interfaceRoutes, ...extraRouteRoutes, ...l3SchedulerRoutes],
    extensions: {
      router: "Routers and floating IPs",
      dvr: "Distributed routers",
      "ext-gw-mode": "Gateways without SNAT",
      extraroute: "Static routes",
      "extraroute-atomic": "Adding and removing single routes",
      "fip-port-details": "port_details on floating IPs",
      l3_agent_scheduler: "L3 scheduler",
      "l3-port-ip-change-not-allowed": "A router's ports keep their addresses",
      "router-admin-state-down-before-update": "A router is down while it becomes distributed",
    },
  },
  metering: {
    resources: [meteringLabels, meteringLabelRules],
    routes: [],
    extensions: { metering: "Metering", metering_source_and_destination_fields: "Metering by source and destination" },
  },
  qos: {
    resources: [qosPolicies, bandwidthLimitRules, dscpMarkingRules],
    routes: ruleTypeRoutes,
    extensions: {
      qos: "Quality of service",
      "qos-bw-limit-direction": "Bandwidth limits in each direction",
      "qos-default": "A project's default policy",
      "qos-port-network-policy": "qos_network_policy_id on ports",
      "qos-rule-type-details": "The parameters of each rule type",
    },
  },
};

export const pluginsOf = (config: Config): ApiPlugin[] => [
  CORE_PLUGIN,
  ...config.get(serverOpt.servicePlugins).map((name) => SERVICE_PLUGINS[name]),
];
