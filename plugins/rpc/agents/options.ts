import { as, option } from "nucleon/internal";

const seconds = (text: string): number => {
  if (!/^\d+(\.\d+)?$/.test(text.trim()) || Number(text) > 86400)
    throw new Error(`${JSON.stringify(text)} is not a number of seconds up to 86400`);
  return Number(text);
};

export const agentOpt = {
  reportInterval: option(
    "agent.report_interval",
    seconds,
    "30",
    "Seconds between reports to the server; 0 for none after the first.",
  ),
  fullSyncInterval: option(
    "agent.full_sync_interval",
    seconds,
    "900",
    "Seconds between full syncs with the server; 0 for none.",
  ),
  availabilityZone: option("agent.availability_zone", as.text, "nova", "The zone of this node's DHCP and L3 agents."),
  internalOnlyRouters: option(
    "DEFAULT.handle_internal_only_routers",
    as.boolean,
    "true",
    "Let the server place routers without a gateway here.",
  ),
  meterInterval: option("DEFAULT.report_interval", seconds, "300", "Seconds between l3.meter notifications."),
  granularMeters: option(
    "DEFAULT.granular_traffic_data",
    as.boolean,
    "false",
    "Send metering notifications by label, router and project, in place of l3.meter.",
  ),
  notificationDrivers: option(
    "oslo_messaging_notifications.driver",
    as.list(as.text),
    "",
    "With messagingv2 or messaging, l3.meter notifications are sent.",
    { additive: true, aliases: ["DEFAULT.notification_driver"] },
  ),
  notificationTopics: option(
    "oslo_messaging_notifications.topics",
    as.list(as.matching(/^[\w.-]{1,200}$/, "a topic")),
    "notifications",
    "The topics that notifications go to.",
    { aliases: ["DEFAULT.notification_topics"] },
  ),
  enforceStateless: option(
    "securitygroup.enforce_stateless",
    as.boolean,
    "true",
    "Under a server, false tracks connections in stateless groups too, as Neutron's OVS firewall does.",
  ),
  vhostUserDir: option(
    "ovs.vhostuser_socket_dir",
    as.path,
    "/var/run/openvswitch",
    "Where the server tells Nova to put vhost-user sockets.",
  ),
};
