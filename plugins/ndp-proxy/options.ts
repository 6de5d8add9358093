import { as, option } from "nucleon/internal";

export const enabledByDefault = option(
  "DEFAULT.enable_ndp_proxy_by_default",
  as.boolean,
  "false",
  "The server gives enable_ndp_proxy to a new router whose external network has an IPv6 address scope.",
);
