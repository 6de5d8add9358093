import { addressOf, contains, familyOf, lines, networkOf, prefixOf } from "nucleon/internal";
import { FakeTables } from "./netfilter.ts";
import { Refusal, refuse, sortedRecord, unsupported } from "./refusal.ts";

interface Link {
  name: string;
  index: number;
  type: string;
  home: Namespace;
  peer?: Link;
  mac?: string;
  mtu: number;
  up: boolean;
  arp: boolean;
  offloads: boolean;
  master?: string;
  group?: string;
  addresses: Set<string>;
  /** Each permanent neighbour's MAC, or `proxy`. */
  neighbours: Map<string, string>;
}

interface Route {
  type?: string;
  dst: string;
  table?: string;
  via: string[];
  link?: Link;
}

/** The word after `key` in a command. */
const argument = (words: readonly string[], key: string): string | undefined =>
  words.includes(key) ? words[words.indexOf(key) + 1] : undefined;

export class Namespace {
  readonly links = new Map<string, Link>();
  readonly routes = new Map<string, Route>();
  readonly rules = new Set<string>();
  readonly sysctls = new Map<string, string>();
  readonly iptables = { 4: new FakeTables(), 6: new FakeTables() };

  link(name: string | undefined): Link {
    return this.links.get(name) ?? refuse(`Cannot find device "${name}"`);
  }

  /** Whether a next hop is on a link that is up, by an address or by a direct route. */
  reaches(hop: string, link?: Link): boolean {
    const isOn = (one: Link): boolean =>
      [...one.addresses].some((cidr) => contains(networkOf(cidr), hop)) ||
      [...this.routes.values()].some((route) => route.link === one && !route.via[0] && contains(route.dst, hop));
    return hop.startsWith("fe80:") || (link ? [link] : [...this.links.values()]).some((one) => one.up && isOn(one));
  }

  /** The kernel drops the routes of a link that is down or gone, and the IPv4 routes whose next hop it has lost. */
  dropDeadRoutes(): void {
    for (const [key, { link, via, dst }] of this.routes)
      if ((link && !link.up) || (familyOf(dst) === 4 && !via.every((hop) => this.reaches(hop, link))))
        this.routes.delete(key);
  }

  snapshot() {
    const describe = ({ type, peer, mac, mtu, up, arp, offloads, master, addresses, neighbours }: Link) => ({
      ...{ type, peer: peer?.name, mac, mtu, up, arp, offloads, master },
      addresses: [...addresses].sort(),
      neighbours: sortedRecord(neighbours),
    });
    return {
      links: sortedRecord([...this.links].map(([name, link]) => [name, describe(link)] as const)),
      routes: [...this.routes].map(([key, { via, link }]) => `${key} via ${via} dev ${link?.name}`).sort(),
      rules: [...this.rules].sort(),
      iptables: { 4: this.iptables[4].snapshot(), 6: this.iptables[6].snapshot() },
    };
  }
}

/** Namespaces, links, addresses, routes, rules and neighbours, as `ip` shows and changes them. */
export class FakeKernel {
  readonly host = new Namespace();
  readonly namespaces = new Map<string, Namespace>();
  private lastIndex = 0;

  namespace(name: string | undefined): Namespace {
    if (name === undefined) return this.host;
    return this.namespaces.get(name) ?? refuse(`Cannot open network namespace "${name}": No such file or directory`);
  }

  /** `options` are the words of `ip link add` that describe one end. */
  addLink(name: string, type: string, options: readonly string[] = []): Link {
    const home = this.namespace(argument(options, "netns"));
    if (home.links.has(name)) refuse("RTNETLINK answers: File exists");
    const link: Link = {
      ...{ name, type, home, index: ++this.lastIndex, up: false, arp: true, offloads: true },
      mac: argument(options, "address"),
      mtu: Number(argument(options, "mtu") ?? 1500),
      addresses: new Set(),
      neighbours: new Map(),
    };
    home.links.set(name, link);
    return link;
  }

  deleteLink(link: Link): void {
    for (const end of link.peer ? [link, link.peer] : [link]) {
      const { links, sysctls } = end.home;
      end.up = false;
      links.delete(end.name);
      for (const key of sysctls.keys()) if (key.split("/")[3] === end.name) sysctls.delete(key);
      for (const other of links.values()) if (other.master === end.name) other.master = undefined;
      end.home.dropDeadRoutes();
    }
  }

  private changeNamespace([verb, name]: string[]): void {
    if (verb === "add") {
      if (this.namespaces.has(name)) refuse("File exists");
      this.namespaces.set(name, new Namespace());
      this.addLink("lo", "", ["netns", name]);
      return;
    }
    for (const link of this.namespace(name).links.values()) this.deleteLink(link);
    this.namespaces.delete(name);
  }

  private changeLink(place: Namespace, [verb, , name, ...words]: string[]): void {
    if (verb === "add") {
      const at = words.indexOf("type");
      const link = this.addLink(name, words[at + 1], words.slice(0, at));
      if (link.type !== "veth") return;
      link.peer = this.addLink(argument(words, "name"), "veth", words.slice(at));
      link.peer.peer = link;
    } else if (verb === "del") {
      const members = [...place.links.values()].filter(({ group }) => group === name);
      if (members.length === 0) refuse("RTNETLINK answers: No such device");
      for (const link of members) this.deleteLink(link);
    } else {
      const link = place.link(name);
      link.mac = argument(words, "address") ?? link.mac;
      link.mtu = Number(argument(words, "mtu") ?? link.mtu);
      link.group = argument(words, "group") ?? link.group;
      if (words.includes("arp")) link.arp = argument(words, "arp") === "on";
      if (words.includes("master")) link.master = place.link(argument(words, "master")).name;
      if (words.includes("nomaster")) link.master = undefined;
      link.up = words.includes("up") || (link.up && !words.includes("down"));
    }
  }

  private changeRoute(place: Namespace, [verb, ...words]: string[]): void {
    const key = words.join(" ").split(" proto ")[0];
    if (verb === "del") return void (place.routes.delete(key) || refuse("RTNETLINK answers: No such process"));
    const [type, dst] = words[0].includes("/") ? [undefined, words[0]] : words;
    const link = words.includes("dev") ? place.link(argument(words, "dev")) : undefined;
    const via = words.filter((_, at) => words[at - 1] === "via");
    if (link?.up === false) refuse("Error: Device for nexthop is not up.");
    if (!via.every((hop) => place.reaches(hop, link))) refuse("Error: Nexthop has invalid gateway.");
    place.routes.set(key, { type, dst, table: argument(words, "table"), via, link });
  }

  /** One line of `ip -batch`. */
  change(netns: string | undefined, line: string): void {
    const place = this.namespace(netns);
    const [object, ...words] = line.split(/ +/);
    const [verb, subject] = words;
    const link = (): Link => place.link(argument(words, "dev"));
    if (object === "netns") this.changeNamespace(words);
    else if (object === "link") this.changeLink(place, words);
    else if (object === "route") this.changeRoute(place, words);
    else if (object === "address") link().addresses[verb === "del" ? "delete" : "add"](subject);
    else if (object === "rule") place.rules[verb === "del" ? "delete" : "add"](words.slice(1).join(" "));
    else if (subject === "proxy" && verb === "del") link().neighbours.delete(argument(words, "proxy"));
    else if (subject === "proxy") link().neighbours.set(argument(words, "proxy"), "proxy");
    else if (object === "neigh" && verb === "del") link().neighbours.delete(subject);
    else if (object === "neigh") link().neighbours.set(subject, argument(words, "lladdr"));
    else unsupported(`ip ${line}`);
    if (object !== "route") place.dropDeadRoutes();
  }

  /** `ip -force -batch`: it goes on after a failure, and names each line that failed. */
  batch(netns: string | undefined, input: string, check: (line: string) => void): void {
    const failures = lines(input).flatMap((line, index) => {
      try {
        check(line);
        this.change(netns, line);
        return [];
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        return `${error.message}\nCommand failed -:${index + 1}`;
      }
    });
    if (failures.length > 0) refuse(failures.join("\n"));
  }

  /** The answer of `ip -json` to one question. */
  show(netns: string | undefined, family: number, question: string): object[] {
    const place = this.namespace(netns);
    const links = [...place.links.values()];
    if (question.startsWith("address"))
      return links.map((link) => ({
        ifname: link.name,
        ifindex: link.index,
        address: link.mac ?? "02:00:00:00:00:01",
        mtu: link.mtu,
        flags: [...(link.up ? ["UP"] : []), ...(link.arp ? [] : ["NOARP"])],
        link_index: link.peer?.index,
        link_netnsid: link.peer && link.peer.home !== place ? 0 : undefined,
        master: link.master,
        linkinfo: { info_kind: link.type },
        addr_info: [...link.addresses].map((cidr) => ({ local: addressOf(cidr), prefixlen: prefixOf(cidr) })),
      }));
    if (question.startsWith("route"))
      return [...place.routes.values()]
        .filter(({ dst }) => familyOf(dst) === family)
        .map(({ via, link, ...route }) => ({
          ...route,
          dev: link?.name,
          nexthops: via.map((gateway) => ({ gateway })),
        }));
    if (question.startsWith("rule"))
      return [...place.rules].flatMap((rule) => {
        const of = (key: string): string | undefined => argument(rule.split(" "), key);
        const [[src, srclen], [dst, dstlen] = []] = [of("from").split("/"), of("to")?.split("/")];
        const selectors = { src: srclen === "0" ? "all" : src, srclen, dst, dstlen, iif: of("iif") };
        return familyOf(src) === family ? { priority: Number(of("priority")), ...selectors, table: of("table") } : [];
      });
    return links.flatMap(({ name, neighbours }) =>
      [...neighbours]
        .filter(([ip, mac]) => familyOf(ip) === family && (mac === "proxy") === question.endsWith("proxy"))
        .map(([dst, lladdr]) => ({ dst, dev: name, lladdr })),
    );
  }

  /** `sysctl`, which writes with `-w`. A key that was never written is 0, and one of a missing link is skipped. */
  sysctl(netns: string | undefined, args: readonly string[]): string {
    const { sysctls, links } = this.namespace(netns);
    const exists = (key: string): boolean =>
      !/^net\/ipv.\/(conf|neigh)\/(?!all\/|default\/)/.test(key) || links.has(key.split("/")[3]);
    const settings = args.filter((arg) => !arg.startsWith("-") && exists(arg)).map((arg) => arg.split("="));
    if (args.includes("-w")) for (const [key, value] of settings) sysctls.set(key, value);
    const dotted = (key: string): string => key.replace(/[./]/g, (mark) => (mark === "." ? "/" : "."));
    return settings.map(([key]) => `${dotted(key)} = ${sysctls.get(key) ?? 0}`).join("\n");
  }
}
