import { parseBoolean } from "./option.ts";

const isOn = (value: string): boolean => parseBoolean(value) === true;
const isOff = (value: string): boolean => parseBoolean(value) === false;
const isSet = (value: string): boolean => value !== "";

/** Options that can request an unsupported feature: a test of the value, and the feature's name. */
const UNSUPPORTED: Record<string, [asks: (value: string) => boolean, feature: string]> = {
  use_namespaces: [isOff, "running without namespaces"],
  baremetal_smartnic: [isOn, "bare-metal ports"],
  enable_metadata_network: [isOn, "a dedicated metadata network"],
  igmp_snooping_enable: [isOn, "IGMP snooping"],
  ssl_enforce_fips_mode: [isOn, "OpenSSL's FIPS mode"],
  cascaded: [isOn, "cascaded clouds"],
  enable_cascading: [isOn, "cascaded clouds"],
  interface_driver: [
    (value) => isSet(value) && !/openvswitch|OVSInterfaceDriver/.test(value),
    "an interface driver other than openvswitch",
  ],
  dhcp_driver: [(value) => isSet(value) && !/dnsmasq/i.test(value), "a DHCP server other than dnsmasq"],
};

const UNSUPPORTED_SECTIONS: Record<string, string> = { fwaas: "FWaaS", vpnagent: "VPNaaS", network_log: "flow logs" };

/** Options of Neutron's agents that tune machinery which nucleon does not have. */
export const HARMLESS_OPTIONS = [
  ...[
    "debug",
    "verbose",
    "log_file",
    "log_dir",
    "use_syslog",
    "core_plugin",
    "ovs_use_veth",
    "num_sync_threads",
    "handle_internal_only_routers",
    "gateway_external_network_id",
  ].map((name) => `DEFAULT.${name}`),
  ...[
    "polling_interval",
    "minimize_polling",
    "prevent_arp_spoofing",
    "root_helper_daemon",
    "quitting_rpc_timeout",
    "log_agent_heartbeats",
    "explicitly_egress_direct",
  ].map((name) => `agent.${name}`),
  ...[
    "enable_tunneling",
    "of_interface",
    "ovsdb_interface",
    "of_inactivity_probe",
    "of_connect_timeout",
    "of_request_timeout",
    "vhostuser_socket_dir",
  ].map((name) => `ovs.${name}`),
];

export const isKnownForeign = (section: string, name: string): boolean =>
  HARMLESS_OPTIONS.includes(`${section}.${name}`) || Object.hasOwn(UNSUPPORTED, name);

/** The unsupported feature that this assignment asks for, if any. */
export function unsupportedFeature(section: string, name: string, value: string): string | undefined {
  if (Object.hasOwn(UNSUPPORTED_SECTIONS, section) && !isOff(value) && isSet(value))
    return UNSUPPORTED_SECTIONS[section];
  const known = Object.hasOwn(UNSUPPORTED, name) ? UNSUPPORTED[name] : undefined;
  return known?.[0](value) ? known[1] : undefined;
}
