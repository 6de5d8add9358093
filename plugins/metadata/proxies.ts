// One small haproxy in each namespace says where a request came from, and hands it to the node's one agent.
import { join } from "node:path";
import {
  asFile,
  chains,
  type DaemonObject,
  derived,
  type Family,
  type HostObject,
  hostCidr,
  labelOf,
  type Network,
  type Node,
  part,
  partForEach,
  type Router,
  Wrap,
} from "nucleon/internal";
import { type DhcpServer, dhcpServers } from "../dhcp/index.ts";
import { hasIpv6, inEachNamespace, interfaceDevice, type NamespaceInstance, routerNamespaces } from "../l3/index.ts";
import { agentSettings, metadataOptions, offersMetadata } from "./options.ts";
import { rateLimitOf } from "./rate-limit.ts";
import { METADATA_IP, proxiesMetadata } from "./routes.ts";

export const PLACE_HEADER = { router: "X-Neutron-Router-ID", network: "X-Neutron-Network-ID" } as const;

export interface MetadataProxy {
  serves: keyof typeof PLACE_HEADER;
  resource: Router | Network;
  owner: string;
  netns: string;
  port: number;
  /** The devices with an IPv6 subnet. They hold the link-local metadata address. */
  ipv6Devices: string[];
}

export const familiesOf = ({ ipv6Devices }: MetadataProxy): Family[] => (ipv6Devices.length > 0 ? [4, 6] : [4]);

export const folderOf = (node: Node, { serves, resource }: MetadataProxy): string =>
  join(node.context.statePath, "metadata", `${serves}-${resource.id}`);

const proxiedRouters = (node: Node): readonly NamespaceInstance[] =>
  offersMetadata(node) && node.option(metadataOptions.inRouters) ? routerNamespaces(node, "central", "local") : [];

const proxiedServers = derived((node: Node): DhcpServer[] =>
  offersMetadata(node) ? dhcpServers(node).filter((server) => proxiesMetadata(node, server)) : [],
);

const routerProxy = (node: Node, { router, netns }: NamespaceInstance): MetadataProxy => ({
  serves: "router",
  resource: router,
  owner: labelOf("routers", router),
  netns,
  port: node.option(metadataOptions.routerPort),
  ipv6Devices: node.interfacesOf(router).filter(hasIpv6).map(interfaceDevice),
});

const networkProxy = ({ network, netns, device, port }: DhcpServer): MetadataProxy => ({
  serves: "network",
  resource: network,
  owner: labelOf("networks", network),
  netns,
  port: 80,
  ipv6Devices: hasIpv6(port) ? [device] : [],
});

export const hasProxies = (node: Node): boolean => proxiedRouters(node).length + proxiedServers(node).length > 0;

export const allProxies = (node: Node): MetadataProxy[] => [
  ...proxiedRouters(node).map((instance) => routerProxy(node, instance)),
  ...proxiedServers(node).map(networkProxy),
];

/** Quotes a word for haproxy, which expands nothing between single quotes. */
const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

const isNumber = (text: string): boolean => /^\d+$/.test(text);

function configuration(node: Node, proxy: MetadataProxy): string {
  const { socket, user, group } = agentSettings(node);
  const rateLimit = rateLimitOf(node);
  const section = (heading: string, settings: string[]): string[] => [heading, ...settings.map((line) => `  ${line}`)];
  return asFile([
    ...section("global", [
      `${isNumber(user) ? "uid" : "user"} ${user}`,
      `${isNumber(group) ? "gid" : "group"} ${group}`,
      // Few threads and connections, since haproxy's memory grows with both.
      "nbthread 1",
      "maxconn 1024",
    ]),
    ...rateLimit.tables.flatMap(([heading, settings]) => section(heading, settings)),
    ...section("listen metadata", [
      "mode http",
      ...familiesOf(proxy).map(
        (family) => `bind ${family === 4 ? `0.0.0.0:${proxy.port}` : `:::${proxy.port} v6only`}`,
      ),
      // Accept only connections to the metadata address. In a router, iptables does that.
      ...(proxy.serves === "network"
        ? [`tcp-request connection reject unless { dst ${Object.values(METADATA_IP).join(" ")} }`]
        : []),
      "option http-server-close",
      "retries 3",
      ...["http-request", "http-keep-alive", "connect", "client"].map((wait) => `timeout ${wait} 30s`),
      "timeout server 32s",
      ...rateLimit.rules,
      // A tunnel would carry further requests past these rules.
      "http-request deny deny_status 405 if METH_CONNECT",
      "http-request del-header Upgrade",
      // To Neutron's agent, as to any WSGI program, an underscore in a name is a dash.
      "http-request del-header _ -m sub",
      "http-request del-header X-Neutron- -m beg",
      `http-request set-header ${PLACE_HEADER[proxy.serves]} ${quoted(proxy.resource.id)}`,
      "http-request set-header X-Forwarded-For %[src]",
      `server agent ${quoted(`unix@${socket}`)}`,
    ]),
  ]);
}

function haproxy(node: Node, proxy: MetadataProxy): DaemonObject {
  const { statePath } = node.context;
  const { id } = proxy.resource;
  const folder = folderOf(node, proxy);
  return {
    kind: "daemon",
    id: `metadata proxy of ${proxy.owner}`,
    netns: proxy.netns,
    folder,
    argv: ["haproxy", "-D", "-f", join(folder, "haproxy.cfg")],
    files: [{ name: "haproxy.cfg", content: configuration(node, proxy), onChange: "restart" }],
    succeeds: [
      join(statePath, "ns-metadata-proxy", `${id}.conf`),
      join(statePath, "external/pids", `${id}.pid.haproxy`),
    ],
  };
}

function* running(node: Node, proxy: MetadataProxy): Iterable<HostObject> {
  for (const device of proxy.ipv6Devices)
    yield { kind: "address", netns: proxy.netns, device, cidr: `${METADATA_IP[6]}/64` };
  yield haproxy(node, proxy);
}

/** Redirects the metadata address to the router's proxy, and drops all other traffic to the proxy's port. */
const inRouters = inEachNamespace(function* (node: Node, instance: NamespaceInstance) {
  const proxy = routerProxy(node, instance);
  const { netns, owner, port } = proxy;
  const set = { netns, owner, wrap: Wrap.L3 };
  for (const family of familiesOf(proxy)) {
    const ip = METADATA_IP[family];
    yield* chains(set, family, "nat", {
      PREROUTING: [`-d ${hostCidr(ip)} -i qr-+ -p tcp -m tcp --dport 80 -j REDIRECT --to-ports ${port}`],
    });
    yield* chains(set, family, "filter", {
      INPUT: [`-p tcp -m tcp --dport ${port} -m conntrack ! --ctorigdst ${ip} -j DROP`],
    });
  }
  yield* running(node, proxy);
});

function* dhcpProxy(node: Node, server: DhcpServer): Iterable<HostObject> {
  yield { kind: "address", netns: server.netns, device: server.device, cidr: hostCidr(METADATA_IP[4]) };
  yield* running(node, networkProxy(server));
}

const besideDhcp = partForEach(({ netns }) => netns, dhcpProxy);

export const renderRouterProxies = part((node: Node) => inRouters(node, proxiedRouters(node)));
export const renderNetworkProxies = part((node: Node) => besideDhcp(node, proxiedServers(node)));
