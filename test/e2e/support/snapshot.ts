import { readdirSync, readFileSync } from "node:fs";
import type { Machine } from "./machine.ts";

const sortedRecord = <T>(entries: [string, T][]) => Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));

const COLUMNS = {
  Bridge: "name,datapath_type,fail_mode,protocols,external_ids,other_config",
  Port: "name,tag,trunks,vlan_mode,external_ids,other_config",
  Interface: "name,ofport,type,options,external_ids,error,ingress_policing_rate,ingress_policing_burst",
};

function plain(value) {
  if (!Array.isArray(value)) return value;
  return value[0] === "map" ? sortedRecord(value[1]) : value[1];
}

async function rowsOf(host: Machine, table: keyof typeof COLUMNS) {
  const { headings, data } = JSON.parse(await host.run(`ovs-vsctl -f json --columns=${COLUMNS[table]} list ${table}`));
  const rows = data.map((row) => Object.fromEntries(row.map((cell, at) => [headings[at], plain(cell)])));
  return sortedRecord(rows.map(({ name, ...row }) => [name, row]));
}

/** Local VLANs depend on history, so each is replaced by its network's id. */
function withVlanNames(flow: string, networks: Map<number, string>): string {
  const name = (vlan: number, text: string) => (networks.has(vlan) ? `<${networks.get(vlan)}>` : text);
  return flow
    .replace(/(?<=dl_vlan=|mod_vlan_vid:)\d+/g, (text) => name(Number(text), text))
    .replace(/(?<=set_field:)\d+(?=->vlan_vid)|(?<=vlan_tci=)0x\w+/g, (text) => name(Number(text) & 0xfff, text))
    .replace(/(?<=set_field:)0x\w+(?=->reg6)|(?<=reg6=)0x\w+/g, (text) => name(Number(text), text))
    .replace(/(?:output:[^,]+,)+output:[^,]+$/, (outputs) => outputs.split(",").sort().join(","));
}

/** So do port numbers, which `ovs-ofctl --names` leaves in the action that sets a packet's in_port. */
const withPortNames = (flow: string, ofports: Map<string, number>, ports: readonly string[]): string =>
  flow.replace(
    /(?<=load:)0x\w+(?=->\w+_IN_PORT\[\])/g,
    (text) => ports.find((name) => ofports.get(name) === Number(text)) ?? text,
  );

async function switchOf(host: Machine) {
  const [bridges, ports, interfaces] = await Promise.all(Object.keys(COLUMNS).map((table) => rowsOf(host, table)));
  const ofports = new Map(Object.entries(interfaces).map(([name, { ofport }]) => [name, ofport]));
  for (const row of Object.values(interfaces)) delete row.ofport;
  const networks = new Map<number, string>();
  for (const port of Object.values(ports)) {
    if (!port.other_config.net_uuid) continue;
    const vlan = Number(port.other_config.tag ?? port.tag);
    networks.set(vlan, port.other_config.net_uuid);
    port.other_config.tag = "<local>";
    if (port.tag === vlan) port.tag = "<local>";
  }
  for (const [name, bridge] of Object.entries(bridges)) {
    bridge.ports = (await host.run(["ovs-vsctl", "list-ports", name])).split("\n");
    // Learned flows come and go with traffic.
    const lasting = (await host.flows(name)).filter(
      (flow) => !/_timeout=|cookie=0x6e76/.test(flow.split(" actions=")[0]),
    );
    bridge.flows = lasting.map((flow) => withPortNames(withVlanNames(flow, networks), ofports, bridge.ports)).sort();
  }
  return { bridges, ports, interfaces };
}

/** Each chain's rules in order, without counters. A table that holds nothing is as good as absent. */
function chainsOf(dump: string) {
  const chains = new Map<string, string[]>();
  let table = "";
  for (const line of dump.split("\n")) {
    const [first, second] = line.split(" ");
    const add = (chain: string, ...items: string[]) =>
      chains.set(`${table} ${chain}`, [...(chains.get(`${table} ${chain}`) ?? []), ...items]);
    if (line.startsWith("*")) table = line.slice(1);
    else if (line.startsWith(":") && second !== "ACCEPT") add(first.slice(1), ...(second === "-" ? [] : [second]));
    else if (first === "-A") add(second, line);
  }
  return sortedRecord([...chains]);
}

const READ_NAMESPACE = `
  ip -j address; ip -j -4 route show table all; ip -j -6 route show table all
  ip -j -4 rule; ip -j -6 rule; ip -j neighbour show nud permanent
  cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding
  iptables-save; echo ==; ip6tables-save`;

async function namespaceOf(host: Machine, netns?: string) {
  const lines = (await host.sh(READ_NAMESPACE, { netns })).split("\n");
  const [links, routes4, routes6, rules4, rules6, neighbours, ...forwarding] = lines
    .slice(0, 8)
    .map((line) => JSON.parse(line));
  const [ipv4, ipv6] = lines.slice(8).join("\n").split(/^==$/m).map(chainsOf);
  const texts = (items) => items.map(({ flags, expires, ...item }) => JSON.stringify(item)).sort();
  // What the kernel makes by itself follows from random MACs and from timing.
  const isChosen = ({ protocol, dst }) => !["kernel", "ra"].includes(protocol) && dst !== "ff00::/8";
  return {
    links: sortedRecord(
      links
        .filter(({ ifname }) => !/^(ovs-(netdev|system)|(vxlan|genev|gre)_sys)/.test(ifname))
        .map(({ ifname, mtu, flags, address, addr_info }) => [
          ifname,
          {
            // The switch sizes a bridge's own device by whichever ports it had first.
            mtu: ifname.startsWith("br-") ? undefined : mtu,
            up: flags.includes("UP"),
            mac: address?.startsWith("fa:16:3") ? address : undefined,
            addresses: addr_info
              .filter(({ local }) => !local.startsWith("fe80:"))
              .map(({ local, prefixlen }) => `${local}/${prefixlen}`)
              .sort(),
          },
        ]),
    ),
    routes: texts([...routes4, ...routes6].filter(isChosen)),
    rules: texts([...rules4, ...rules6]),
    neighbours: texts(neighbours),
    forwarding,
    iptables: { ipv4, ipv6 },
  };
}

function daemonsOf(host: Machine): string[] {
  const commandOf = (pid: string) => {
    try {
      return readFileSync(host.path(`/proc/${pid}/cmdline`), "utf8").replaceAll("\0", " ");
    } catch {
      return "";
    }
  };
  const commands = readdirSync(host.path("/proc")).filter(Number).map(commandOf);
  return [...new Set(commands.filter((command) => command.includes("/var/lib/neutron/")))].sort();
}

function filesOf(host: Machine) {
  const root = host.path("/var/lib/neutron");
  const files = readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !/pid|lease|log|lock/.test(entry.name))
    .map(({ parentPath, name }) => `${parentPath}/${name}`);
  return sortedRecord(files.map((path) => [path.slice(root.length + 1), readFileSync(path, "utf8")]));
}

export async function snapshotOf(host: Machine) {
  const namespaces = {};
  for (const name of readdirSync(host.path("/run/netns")).sort()) namespaces[name] = await namespaceOf(host, name);
  return {
    ...(host.info.kind === "node" && (await switchOf(host))),
    host: await namespaceOf(host),
    namespaces,
    daemons: daemonsOf(host),
    files: filesOf(host),
  };
}
