import { Args } from "@oclif/core";
import {
  type Node,
  NodeCommand,
  NucleonError,
  nameOf,
  ProcessTable,
  quote,
  selfCommand,
  table,
  toYaml,
} from "nucleon/internal";
import { agentFolder } from "../agent-daemon.ts";
import { novaOrigin } from "../nova.ts";
import { agentSettings, offersMetadata } from "../options.ts";
import { allProxies, familiesOf, folderOf } from "../proxies.ts";
import { METADATA_IP } from "../routes.ts";

interface ProxyBody {
  id: string;
  name: string;
  serves: string;
  namespace: string;
  addresses: string[];
  pid: number | null;
}

interface Overview {
  metadata_proxies: ProxyBody[];
  /** Null where no agent runs as a process of its own. */
  metadata_agent: { nova: string; socket: string; pid: number | null } | null;
}

function overviewOf(node: Node): Overview {
  const processes = new ProcessTable();
  const pidOf = (program: string, folder: string): number | null => processes.find(program, folder)[0]?.pid ?? null;
  const proxies = allProxies(node).map((proxy) => ({
    id: proxy.resource.id,
    name: nameOf(proxy.resource),
    serves: proxy.serves,
    namespace: proxy.netns,
    addresses: familiesOf(proxy).map((family) => METADATA_IP[family]),
    pid: pidOf("haproxy", folderOf(node, proxy)),
  }));
  if (proxies.length === 0 || node.model.serverDriven) return { metadata_proxies: proxies, metadata_agent: null };
  const pid = pidOf(selfCommand()[0], agentFolder(node));
  return {
    metadata_proxies: proxies,
    metadata_agent: { nova: novaOrigin(node.config), socket: agentSettings(node).socket, pid },
  };
}

const stateOf = (pid: number | null): string => (pid ? `pid ${pid}` : "not running");

const NOT_OFFERED = "This node offers no metadata, since nova_metadata_host is not set.";

export class List extends NodeCommand {
  static override summary = "List this node's metadata proxies, and the agent behind them.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];

  async run(): Promise<void> {
    await this.input(List);
    await this.stored((node) => {
      const overview = overviewOf(node);
      const { metadata_proxies: proxies, metadata_agent: agent } = overview;
      this.show(overview, () => {
        if (!offersMetadata(node)) return NOT_OFFERED;
        const rows = proxies.map((one) => [one.name, one.serves, one.addresses, stateOf(one.pid), one.namespace]);
        const footer = agent ? `\n\nThe agent (${stateOf(agent.pid)}) forwards to ${agent.nova}.` : "";
        return table(["name", "serves", "addresses", "haproxy", "namespace"], rows) + footer;
      });
    });
  }
}

export class Show extends NodeCommand {
  static override summary = "Show the metadata proxy of a router or a network.";
  static override examples = ["<%= config.bin %> <%= command.id %> edge"];
  static override args = {
    name: Args.string({ description: "The router's or the network's name or id.", required: true, ignoreStdin: true }),
  };

  async run(): Promise<void> {
    const { args } = await this.input(Show);
    await this.stored((node) => {
      const { metadata_proxies: proxies, metadata_agent } = overviewOf(node);
      const [proxy, ...others] = proxies.filter(({ id, name }) => [id, name].includes(args.name));
      if (!proxy)
        throw new NucleonError(
          "not-found",
          `this node has no metadata proxy for ${quote(args.name)}`,
          offersMetadata(node) ? "`nucleon metadata list` shows what there is." : NOT_OFFERED,
        );
      if (others.length > 0)
        throw new NucleonError(
          "invalid-input",
          `more than one router or network is named ${quote(args.name)}`,
          `Use its id: ${[proxy, ...others].map(({ id }) => id).join(", ")}.`,
        );
      const body = { metadata_proxy: proxy, metadata_agent };
      this.show(body, () => toYaml(body).trimEnd());
    });
  }
}
