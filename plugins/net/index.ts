import { commandsOf, type Feature, kindOf, resourceCommands } from "nucleon/internal";
import { NetAdd } from "./commands/net-add.ts";
import { PortAdd } from "./commands/port-add.ts";
import { PortShow } from "./commands/port-show.ts";
import { SubnetAdd } from "./commands/subnet-add.ts";
import { tunnelOptions } from "./options.ts";
import { checkPolicyBridge, renderPolicyBridge } from "./policy-bridge.ts";
import { renderNetworks, renderSwitching } from "./render.ts";
import { segmentView } from "./segment-view.ts";
import { networkView, portView, subnetView } from "./views.ts";

export * from "./front.ts";
export {
  byDeviceName,
  isDeliveredHere,
  type MacClaim,
  macClaimsOf,
  type PluggedPort,
  pluggedPorts,
  pluggedPortsOn,
  plugsOf,
} from "./guests.ts";
export * from "./ha-ports.ts";
export * from "./misplugged.ts";
export { isSwitched, switchedNetworks } from "./networks.ts";
export { outerHeaderOf, tunnelOptions } from "./options.ts";
export { segmentOf, uplinkOf } from "./segments.ts";
export { arpAnswers, endpointsOf, floodedEndpoints, remotePorts, tunnelName, tunnelPort } from "./tunnels.ts";

export const commands = {
  "net:add": NetAdd,
  ...resourceCommands("net", networkView),
  ...commandsOf([{ ...kindOf("segments"), view: segmentView }]),
  "subnet:add": SubnetAdd,
  ...resourceCommands("subnet", subnetView),
  "port:add": PortAdd,
  ...resourceCommands("port", portView),
  "port:show": PortShow,
};

export const features: Feature[] = [
  {
    name: "net",
    agent: "ovs",
    options: Object.values(tunnelOptions),
    render: renderNetworks,
    renderLast: renderSwitching,
  },
  { name: "policy-bridge", agent: "ovs", check: checkPolicyBridge, render: renderPolicyBridge },
];
