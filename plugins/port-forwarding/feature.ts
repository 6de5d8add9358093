import type { Feature } from "nucleon/internal";
import { snatRepliesHook, snatTargetsHook } from "../l3/index.ts";
import { forwardedAddressesOf, forwardedPortsOf, renderForwardings } from "./render.ts";

/** It renders after `l3` and `dvr`, whose rules must come first in the chain. */
export const portForwardingFeature: Feature = {
  name: "port-forwarding",
  agent: "l3",
  hooks: [snatRepliesHook.handle(forwardedPortsOf), snatTargetsHook.handle(forwardedAddressesOf)],
  render: renderForwardings,
};
