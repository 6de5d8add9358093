import { expect, test } from "vitest";
import { nearMissFinder } from "../../../src/config/near-miss.ts";
import { engine } from "../support/cloud.ts";

const find = nearMissFinder(engine.options.flatMap(({ key, aliases = [] }) => [key, ...aliases]));
const nearMissOf = (key: string) => find(...(key.split(".") as [string, string]));

test.each([
  ["oslo_messaging_rabbit.ssl_cafile", "[oslo_messaging_rabbit] ssl_ca_file"],
  ["securitygroup.Firewall_Driver", "[securitygroup] firewall_driver"],
  ["securitygroup.firewall-driver", "[securitygroup] firewall_driver"],
  ["securitygroup.enable_security_groups", "[securitygroup] enable_security_group"],
  ["security_group.firewall_driver", "[securitygroup] firewall_driver"],
  ["DEFAULT.Firewall_Driver", "[securitygroup] firewall_driver"],
  ["agnet.l2_population", "[agent] l2_population"],
  ["agent.local_ip", "[ovs] local_ip"],
  ["ovs.lcoal_ip", "[ovs] local_ip"],
  ["ovs.bridge_mapping", "[ovs] bridge_mappings"],
])("%s is a near miss", (key, meant) => expect(nearMissOf(key)).toBe(meant));

test.each([
  "vxlan.local_ip",
  "ovs.ssl_key_file",
  "ovn.ovsdb_connection",
  "agent.polling_interval",
  "DEFAULT.api_workers",
  "oslo_messaging_rabbit.ssl_version",
  "oslo_messaging_rabbit.heartbeat_rate",
  "oslo_messaging_rabbit.hostname",
])("%s is Neutron's own", (key) => expect(nearMissOf(key)).toBeUndefined());
