import { as, option } from "nucleon/internal";

export const igmpOptions = {
  enable: option("ovs.igmp_snooping_enable", as.boolean, "false", "Send IPv4 multicast only to its group's members."),
  flood: option("ovs.igmp_flood", as.boolean, "false", "With snooping, send all multicast to the uplink all the same."),
  floodReports: option("ovs.igmp_flood_reports", as.boolean, "true", "With snooping, send IGMP reports to the uplink."),
  floodUnregistered: option(
    "ovs.igmp_flood_unregistered",
    as.boolean,
    "false",
    "With snooping, flood the groups that have no known member.",
  ),
};
