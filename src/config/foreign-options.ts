// The options of Neutron's agents that nucleon does not read: those that ask for what it does not do, and the harmless.
import { HARMLESS_OPTIONS } from "./harmless-options.ts";
import { parseBoolean } from "./option.ts";

/** The values that ask for something, as a test and in the manual's words. */
interface Values {
  asks(value: string): boolean;
  text: string;
}

const on: Values = { asks: (value) => parseBoolean(value) === true, text: "true" };
const off: Values = { asks: (value) => parseBoolean(value) === false, text: "false" };
const otherThan = (text: string, usual: RegExp): Values => ({
  asks: (value) => value !== "" && !usual.test(value),
  text: `other than ${text}`,
});

/** By name in any section, since releases have moved them, or by `section.name` where the name is a common word. */
export const UNSUPPORTED: Record<string, [when: Values, feature: string]> = {
  use_namespaces: [off, "running without namespaces"],
  baremetal_smartnic: [on, "bare-metal ports"],
  enable_metadata_network: [on, "a dedicated metadata network"],
  ssl_enforce_fips_mode: [on, "OpenSSL's FIPS mode"],
  cascaded: [on, "cascaded clouds"],
  enable_cascading: [on, "cascaded clouds"],
  interface_driver: [
    otherThan("openvswitch", /openvswitch|OVSInterfaceDriver/),
    "an interface driver other than openvswitch",
  ],
  dhcp_driver: [otherThan("dnsmasq", /dnsmasq/i), "a DHCP server other than dnsmasq"],
  "DEFAULT.driver": [otherThan("iptables", /iptables/i), "a metering driver other than iptables"],
  ovs_use_veth: [on, "veths as the ports of routers and DHCP servers"],
  cleanup_on_shutdown: [on, "removing the routers when the daemon stops"],
  metadata_access_mark: [otherThan("0x1", /^(0x)?0*1$/i), "another mark on metadata requests"],
  external_ingress_mark: [otherThan("0x2", /^(0x)?0*2$/i), "another mark on packets from outside"],
  ha_conntrackd_enabled: [on, "sharing an HA router's connections with Neutron's own nodes"],
  check_child_processes_action: [otherThan("respawn", /^respawn$/), "exiting when a daemon such as dnsmasq dies"],
  check_child_processes_interval: [{ asks: (value) => /^0+$/.test(value), text: "0" }, "leaving a dead daemon dead"],
  kill_scripts_path: [
    otherThan("/etc/neutron/kill_scripts", /^\/etc\/neutron\/kill_scripts\/?$/),
    "stopping daemons by scripts",
  ],
  publish_errors: [on, "sending logged errors as notifications"],
};

export const UNSUPPORTED_SECTIONS: Record<string, string> = {
  fwaas: "FWaaS",
  vpnagent: "VPNaaS",
  network_log: "flow logs",
};

const entryOf = (section: string, name: string): (typeof UNSUPPORTED)[string] | undefined =>
  [name, `${section}.${name}`].filter((key) => Object.hasOwn(UNSUPPORTED, key)).map((key) => UNSUPPORTED[key])[0];

export const isKnownForeign = (section: string, name: string): boolean =>
  HARMLESS_OPTIONS.includes(`${section}.${name}`) || entryOf(section, name) !== undefined;

/** The unsupported feature that this assignment asks for, if any. */
export function unsupportedFeature(section: string, name: string, value: string): string | undefined {
  if (Object.hasOwn(UNSUPPORTED_SECTIONS, section) && value !== "" && !off.asks(value))
    return UNSUPPORTED_SECTIONS[section];
  const [when, feature] = entryOf(section, name) ?? [];
  return when?.asks(value) ? feature : undefined;
}
