// Parses the datapath actions of a trace: by which ports the packet leaves the switch, and with which headers.
import type { Packet, Tunnel } from "./packet.ts";
import type { Pass } from "./switch-report.ts";

export interface DatapathPort {
  name: string;
  type: string;
}

export interface Exit {
  /** Absent where the datapath picks one of a bond's NICs by a hash. */
  device?: string;
  tunnel?: Tunnel;
  packet: Packet;
}

/** The datapath ports from `ovs-appctl dpif/show`. Port numbers are per datapath, so this takes the bridge's. */
export function parseDatapathPorts(text: string, bridge: string): Map<number, DatapathPort> {
  const datapath = text.split(/^(?=\S)/m).find((part) => part.includes(`\n  ${bridge}:\n`)) ?? "";
  const rows = datapath.matchAll(/^ +(\S+) \d+\/(\d+): \((\w+)/gm);
  return new Map([...rows].map(([, name = "", number, type = ""]) => [Number(number), { name, type }]));
}

/** Splits at the commas that are outside all brackets. */
function splitActions(text: string): string[] {
  const actions = [""];
  let depth = 0;
  for (const character of text) {
    depth += Number(character === "(") - Number(character === ")");
    if (character === "," && depth === 0) actions.push("");
    else actions[actions.length - 1] += character;
  }
  return actions;
}

const inside = (action: string): string => action.slice(action.indexOf("(") + 1, -1);

const argument = (action: string, name: string): string | undefined =>
  new RegExp(`[(,](?:${name})=([^,)/]+)`).exec(action)?.[1];

function rewritten(packet: Packet, action: string): Packet {
  const [src, dst] = [argument(action, "src"), argument(action, "dst")];
  if (action === "pop_vlan") return { ...packet, vlan: undefined };
  if (action.startsWith("push_vlan(")) return { ...packet, vlan: Number(argument(action, "vid")) || undefined };
  if (action.startsWith("set(eth(")) return { ...packet, srcMac: src ?? packet.srcMac, dstMac: dst ?? packet.dstMac };
  if (/^set\((tcp|udp)\(/.test(action))
    return { ...packet, srcPort: Number(src ?? packet.srcPort), dstPort: Number(dst ?? packet.dstPort) };
  if (!action.startsWith("set(ipv")) return packet;
  const ttl = Number(argument(action, "ttl|hlimit") ?? packet.ttl);
  return { ...packet, src: src ?? packet.src, dst: dst ?? packet.dst, ttl };
}

/**
 * Replays the datapath actions. The kernel's datapath sets tunnel metadata and outputs; the userspace one pushes the
 * header.
 */
export function exitsOf(passes: readonly Pass[], ports: ReadonlyMap<number, DatapathPort>, first: Packet): Exit[] {
  const exits: Exit[] = [];
  function run(actions: string, entering: Packet): void {
    let packet = entering;
    let outer: Omit<Tunnel, "type"> | undefined;
    for (const action of splitActions(actions)) {
      const port = ports.get(Number(/^(?:tnl_push\(tnl_port\()?(\d+)/.exec(action)?.[1]));
      const key = Number(argument(action, "tun_id|vni|key") ?? 0);
      if (action.startsWith("tnl_push(")) {
        const remote = argument(/ipv[46]\(.*/.exec(action)?.[0] ?? "", "dst") ?? "";
        // Stop here: the remaining actions apply to the outer packet.
        return void exits.push({ device: port?.name, tunnel: { type: port?.type ?? "", remote, key }, packet });
      }
      if (port) {
        const tunnel = outer && /vxlan|gre|geneve/.test(port.type) ? { type: port.type, ...outer } : undefined;
        exits.push({ device: port.name, tunnel, packet });
      } else if (action.startsWith("set(tunnel(")) outer = { remote: argument(action, "dst|ipv6_dst") ?? "", key };
      else if (action.startsWith("clone(")) run(inside(action), packet);
      // Assume that the packet fits the MTU, and take the last branch, "less or equal".
      else if (action.startsWith("check_pkt_len(")) run(splitActions(inside(action)).map(inside).at(-1) ?? "", packet);
      else if (/^(recirc|lb_output)\(/.test(action)) {
        const resumed = passes.find(({ recirculation }) => recirculation === action);
        if (resumed) run(resumed.datapathActions, packet);
        else exits.push({ packet });
      } else packet = rewritten(packet, action);
    }
  }
  run(passes[0]?.datapathActions ?? "", first);
  return exits;
}
