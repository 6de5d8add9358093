import { Hook, type Node, type Port, type Route, type Subnet } from "nucleon/internal";

/** Routes to another feature's service, such as metadata, that the DHCP server on this port hands out. */
export const serviceRoutesHook = new Hook<[server: Port, subnet: Subnet], Route[]>();

export const serviceRoutes = (node: Node, server: Port, subnet: Subnet): Route[] =>
  serviceRoutesHook.ask(node, server, subnet).flat();
