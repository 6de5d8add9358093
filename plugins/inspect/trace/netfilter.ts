// Evaluates a namespace's live iptables rules for a packet, without sending it.
import { addressOf, type Dump, familyOf, parseIp, type Table, Wrap } from "nucleon/internal";
import { DROP_NEW } from "../../l3/index.ts";
import { dropped, type Ending, type TraceContext } from "./context.ts";
import type { Packet } from "./packet.ts";
import { fits, maskedOf, type NetfilterPacket, parseRule, type Rule } from "./rule-match.ts";

export type Hook = readonly [table: Table, chain: string];

/** Non-terminating targets that change nothing which affects the packet's path. */
const NON_TERMINATING = ["LOG", "NFLOG", "TRACE", "AUDIT", "TCPMSS", "CHECKSUM", "DSCP", "TOS", "CLASSIFY", "CONNMARK"];
const NAT_TARGETS = ["DNAT", "SNAT", "MASQUERADE", "REDIRECT"];

/** The rule that terminated a built-in chain. */
interface TerminalRule {
  chain: string;
  text: string;
  rule: Rule;
  /** The match that could not be evaluated. */
  unknownMatch?: string;
}

/**
 * The result of a NAT target's `ADDRESS[-ADDRESS][:PORT[-PORT[/BASE]]]` for the port `from`: the first address, and the
 * first port, or with a base the port at the same offset. IPv6 is in brackets when a port follows.
 */
function translationOf(text: string, from: number): { ip?: string; port?: number } {
  const [, address = text, ports] = /^\[(.*)\](?::(.+))?/.exec(text) ?? /^([\d.-]*)(?::([\d/-]+))?$/.exec(text) ?? [];
  const [first, last, base] = ports?.split(/[-/]/).map(Number) ?? [];
  const offset = first && last && base ? ((from - base) & 0xffff) % (last - first + 1) : 0;
  return { ip: parseIp(address.split("-")[0] as string), port: first && first + offset };
}

export class Netfilter {
  /** Every chain that the packet traversed. */
  readonly visited: string[] = [];
  /** The chain of the rule that dropped it. */
  droppedIn: string | undefined;

  constructor(
    private readonly trace: Pick<TraceContext, "add" | "translate">,
    private readonly place: string,
    private readonly dump: Dump,
    readonly state: NetfilterPacket,
    /** The address that a device has in the packet's family. */
    private readonly addressOn: (device?: string) => string | undefined = () => undefined,
  ) {}

  static async of(
    trace: TraceContext,
    { netns, place, ...devices }: { netns?: string; place: string } & Pick<NetfilterPacket, "inDevice" | "bridged">,
    packet: Packet,
    addresses: readonly { device: string; cidr: string }[],
  ): Promise<Netfilter> {
    const { exec, iptables } = trace.host;
    const family = familyOf(packet.dst);
    const own = addresses.filter(({ cidr }) => familyOf(cidr) === family);
    const inSet = async (name: string, ip: string): Promise<boolean | undefined> => {
      const { status, stderr } = await exec.run(["ipset", "test", name, ip], { netns, mayFail: true });
      return status === 0 || (stderr.includes("is NOT in set") ? false : undefined);
    };
    const ownAddresses = own.map(({ cidr }) => cidr);
    const state = { packet, original: packet, ...devices, mark: 0, isTracked: true, ownAddresses, inSet };
    const addressOn = (device?: string): string | undefined =>
      own.filter((one) => one.device === device).map(({ cidr }) => addressOf(cidr))[0];
    return new Netfilter(trace, place, await iptables.read(netns, family), state, addressOn);
  }

  /** True when the packet goes on to the next rule. */
  private passesOn({ target = "", settings }: Rule): boolean {
    const { state } = this;
    if (target === "NOTRACK" || settings.has("--notrack")) state.isTracked = false;
    if (target === "MARK") {
      const [value, mask] = maskedOf(settings.get("--set-xmark") ?? "0/0");
      state.mark = ((state.mark & ~mask) ^ value) >>> 0;
    }
    return ["MARK", "CT", "NOTRACK"].includes(target);
  }

  private async walk(table: Table, chain: string): Promise<TerminalRule | undefined> {
    const chains = this.dump.get(table);
    this.visited.push(chain);
    for (const { text } of chains?.get(chain)?.rules ?? []) {
      const rule = parseRule(text);
      const { target } = rule;
      if (target === undefined || NON_TERMINATING.includes(target)) continue;
      const fit = await fits(rule, this.state);
      if (fit === false) continue;
      if (fit !== true) return { chain, text, rule, unknownMatch: fit };
      if (target === "RETURN") return undefined;
      if (chains?.has(target)) {
        const terminal = await this.walk(table, target);
        if (terminal || rule.isGoto) return terminal;
      } else if (!this.passesOn(rule)) return { chain, text, rule };
    }
    return undefined;
  }

  private translate({ target, settings }: Rule, chain: string): void {
    const { state } = this;
    const { packet } = state;
    const isSource = target === "SNAT" || target === "MASQUERADE";
    const given = translationOf(
      settings.get(isSource ? "--to-source" : "--to-destination") ?? "",
      isSource ? packet.srcPort : packet.dstPort,
    );
    const implied = target?.endsWith("NAT") ? undefined : this.addressOn(isSource ? state.outDevice : state.inDevice);
    const [ip, port] = [given.ip ?? implied, given.port ?? Number.parseInt(settings.get("--to-ports") ?? "", 10)];
    state.packet = isSource
      ? { ...packet, src: ip ?? packet.src, srcPort: port || packet.srcPort }
      : { ...packet, dst: ip ?? packet.dst, dstPort: port || packet.dstPort };
    const withPort = (address: string, number: number): string => (port ? `${address} port ${number}` : address);
    const end = (one: Packet): string => (isSource ? withPort(one.src, one.srcPort) : withPort(one.dst, one.dstPort));
    const field = isSource ? "source" : "destination";
    this.trace.translate(this.place, field, end(packet), end(state.packet), `${target} in ${chain}`);
  }

  /** Undefined when the packet gets through all of these. */
  async pass(hooks: readonly Hook[]): Promise<Ending | undefined> {
    const { place, state } = this;
    for (const [table, builtIn] of hooks) {
      if (table === "nat" && !state.isTracked) continue;
      const terminal = await this.walk(table, builtIn);
      if (!terminal && this.dump.get(table)?.get(builtIn)?.policy === "DROP")
        return dropped(state.packet, `the policy of ${table} ${builtIn} drops it in ${place}`);
      if (!terminal) continue;

      const { chain, text, rule, unknownMatch } = terminal;
      const target = rule.target as string;
      const shown = `${table} ${chain}: ${text}`;
      if (!unknownMatch && NAT_TARGETS.includes(target)) this.translate(rule, chain);
      else if (table !== "nat" || target !== "ACCEPT")
        this.trace.add({ place, kind: "iptables", table, chain, rule: text, text: `iptables ${shown}` });
      if (unknownMatch || !["ACCEPT", "DROP", "REJECT", ...NAT_TARGETS].includes(target)) {
        const why = `${unknownMatch ?? target} cannot be evaluated, in a rule in ${place} (${shown})`;
        return { verdict: "unknown", why, packet: state.packet };
      }
      if (target !== "DROP" && target !== "REJECT") continue;
      this.droppedIn = chain;
      if (text.endsWith(DROP_NEW) && chain.startsWith(Wrap.L3))
        return dropped(state.packet, `only a floating IP leads there, from outside SNAT (${place}, ${shown})`);
      return dropped(state.packet, `an iptables rule ${target.toLowerCase()}s it in ${place} (${shown})`);
    }
    return undefined;
  }
}

export const PREROUTING: readonly Hook[] = [
  ["raw", "PREROUTING"],
  ["mangle", "PREROUTING"],
  ["nat", "PREROUTING"],
];
export const INPUT: readonly Hook[] = [
  ["mangle", "INPUT"],
  ["filter", "INPUT"],
];
export const FORWARD: readonly Hook[] = [
  ["mangle", "FORWARD"],
  ["filter", "FORWARD"],
  ["mangle", "POSTROUTING"],
  ["nat", "POSTROUTING"],
];
