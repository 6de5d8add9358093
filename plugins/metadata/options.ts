import { join } from "node:path";
import { as, type Config, type Node, option, parseIp } from "nucleon/internal";

const port = as.integer(1, 65535);
const file = as.optional(as.path);
const account = as.optional(as.matching(/^\w[\w.-]{0,31}$/, "a name or a number"));

export const metadataOptions = {
  novaHost: option(
    "DEFAULT.nova_metadata_host",
    as.optional((text) => parseIp(text.trim()) ?? as.matching(/^\w[\w.-]{0,252}$/, "an address or a host name")(text)),
    "",
    "Nova's metadata server. Without one, a node that no Neutron server drives offers no metadata.",
    { aliases: ["DEFAULT.nova_metadata_ip"] },
  ),
  novaPort: option("DEFAULT.nova_metadata_port", port, "8775", "The port of Nova's metadata server."),
  novaProtocol: option("DEFAULT.nova_metadata_protocol", as.oneOf("http", "https"), "http", "How to speak to Nova."),
  secret: option(
    "DEFAULT.metadata_proxy_shared_secret",
    as.text,
    "",
    "Signs each instance's id; Nova must have the same.",
    {
      secret: true,
    },
  ),
  insecure: option("DEFAULT.nova_metadata_insecure", as.boolean, "false", "Accept any certificate from Nova."),
  caFile: option("DEFAULT.auth_ca_cert", file, "", "The CA certificates that verify Nova's."),
  clientCertificate: option("DEFAULT.nova_client_cert", file, "", "The certificate to show Nova."),
  clientKey: option("DEFAULT.nova_client_priv_key", file, "", "The key of that certificate."),
  inRouters: option("DEFAULT.enable_metadata_proxy", as.boolean, "true", "Run a metadata proxy in each router."),
  routerPort: option("DEFAULT.metadata_port", port, "9697", "The port on which a router's proxy listens."),
  antiSpoofing: option(
    "DEFAULT.metadata_anti_spoofing",
    as.optional(as.boolean),
    "",
    "Keep guests from using metadata in a neighbour's name; by default on wherever metadata is offered.",
  ),
  socket: option(
    "DEFAULT.metadata_proxy_socket",
    file,
    "",
    "Where proxies reach the agent; by default metadata_proxy in state_path.",
  ),
  socketMode: option(
    "DEFAULT.metadata_proxy_socket_mode",
    as.oneOf("deduce", "user", "group", "all"),
    "deduce",
    "Who may open that socket, and so impersonate any guest.",
  ),
  user: option(
    "DEFAULT.metadata_proxy_user",
    account,
    "",
    "The proxies' user; by default nobody, or under a server nucleon's own.",
  ),
  group: option("DEFAULT.metadata_proxy_group", account, "", "The proxies' group."),
};

/** Whether guests are offered the metadata service. Under a server, another program may be the one that knows Nova. */
export const offersMetadata = (node: Node): boolean =>
  Boolean(node.model.serverDriven) || node.option(metadataOptions.novaHost) !== undefined;

/** All that the agent needs to know of its node. A `Node` gives it through `agentSettings`. */
export interface AgentSettings {
  config: Config;
  socket: string;
  user: string;
  group: string;
}

const NOBODY = 65534;

/**
 * The socket and its owner. Under a server that is our own user, since the other side may be Neutron's, which expects
 * it.
 */
export function agentSettings(node: Node): AgentSettings {
  const own = (id: number | undefined): string => String(node.model.serverDriven ? (id ?? 0) : NOBODY);
  return {
    config: node.config,
    socket: node.option(metadataOptions.socket) ?? join(node.context.statePath, "metadata_proxy"),
    user: node.option(metadataOptions.user) ?? own(process.geteuid?.()),
    group: node.option(metadataOptions.group) ?? own(process.getegid?.()),
  };
}
