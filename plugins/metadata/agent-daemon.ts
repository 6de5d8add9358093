import { existsSync } from "node:fs";
import { join } from "node:path";
import { asFile, type HostObject, type Node, part, STATE_FORMAT, selfCommand } from "nucleon/internal";
import { dhcpOptions } from "../dhcp/index.ts";
import { agentSettings, metadataOptions, offersMetadata } from "./options.ts";
import { hasProxies } from "./proxies.ts";

export const agentFolder = (node: Node): string => join(node.context.statePath, "metadata", "agent");

/** haproxy's limit, which is below the kernel's. */
const MAX_SOCKET_PATH = 97;

export function checkOptions(node: Node): void {
  const { clientCertificate, clientKey, socket } = metadataOptions;
  if (!offersMetadata(node)) {
    for (const option of [dhcpOptions.isolatedMetadata, dhcpOptions.forceMetadata])
      if (node.option(option)) node.warn(`${option.key} does nothing without ${metadataOptions.novaHost.key}`);
    return;
  }
  if (Buffer.byteLength(agentSettings(node).socket) > MAX_SOCKET_PATH)
    node.refuseOption(socket, `a socket's path ends at ${MAX_SOCKET_PATH} bytes`, "Choose a shorter one.");
  // Only a warning: a lost certificate must not keep the node's networks from coming up.
  if (node.option(metadataOptions.novaProtocol) === "https")
    for (const option of [metadataOptions.caFile, clientCertificate, clientKey]) {
      const path = node.option(option);
      if (path && !existsSync(path)) node.warn(`${option.key}: there is no file ${path}, so guests get no metadata`);
    }
  const [given, ...others] = [clientCertificate, clientKey].filter((option) => node.option(option));
  if (given && others.length === 0)
    node.refuseOption(
      given,
      "is only half of a client certificate",
      "Set both nova_client_cert and nova_client_priv_key.",
    );
}

/** The metadata agent's daemon. None under a server, where it is part of `rpc listen`, or Neutron's own. */
export const renderAgent = part(function* (node: Node): Iterable<HostObject> {
  if (node.model.serverDriven || !hasProxies(node)) return;
  const folder = agentFolder(node);
  const { socket, user, group } = agentSettings(node);
  const mode = node.option(metadataOptions.socketMode);
  // A change to this file restarts the agent. Ports, Nova's address and the secret come from the stored state.
  const start = asFile([`socket ${socket}`, `access ${user}:${group} ${mode}`, `format ${STATE_FORMAT}`]);
  yield {
    kind: "daemon",
    id: "metadata agent",
    folder,
    argv: [
      ...selfCommand(),
      "metadata",
      "serve",
      `--state-dir=${node.context.stateDir}`,
      `--pid-file=${join(folder, "pid")}`,
    ],
    foreground: true,
    files: [{ name: "started-with", content: start, onChange: "restart" }],
  };
});
