export { dvrMacOf, peerMacsOf } from "./macs.ts";
export { agentModeOf, hasExternalAccess, isDistributing, placeOfFloatingIp } from "./modes.ts";
