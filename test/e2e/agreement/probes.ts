// Each probe sends real packets once, and says in a few words what came of them.
import type { Lab, Machine } from "../support/lab.ts";

export interface Probe {
  what: string;
  send(from: Machine): Promise<string>;
}

export const SILENCE = "silence";
export const PORT = 80;

const ERRORS: [RegExp, (found: string[]) => string][] = [
  [/(?:Frag needed.*mtu = |too big: mtu=)(\d+)/, ([, mtu]) => `too big for ${mtu}`],
  [/From (\S+) .*Time (?:to live )?exceeded/, ([, ip]) => `expired at ${ip}`],
  [/Net Unreachable|No route/, () => "no route"],
  [/Host Unreachable|Address unreachable/, () => "no such host"],
];

interface PingOptions {
  /** Of the whole IP packet. */
  size?: number;
  ttl?: number;
  /** `dont` lets routers fragment. With `want` the sender does, once an error has told it the path's MTU. */
  pmtu?: "do" | "dont" | "want";
  source?: string;
  seconds?: number;
}

export function ping(ip: string, options: PingOptions = {}): Probe {
  const { size = 100, ttl = 64, pmtu = "do", source, seconds = 2 } = options;
  const family = ip.includes(":") ? 6 : 4;
  const flags = `-n -c1 -W${seconds} -t${ttl} -s${size - (family === 4 ? 28 : 48)} -M${pmtu}${source ? ` -I${source}` : ""}`;
  const once = `ping ${flags} ${ip}`;
  return {
    what: `ping ${ip} ${JSON.stringify(options)}`,
    async send(from) {
      const script = `ip -${family} route flush cache; ${once}${pmtu === "want" ? ` || ${once}` : ""}`;
      const { status, stdout, stderr } = await from.try(["sh", "-c", script]);
      if (status === 0) return "answered";
      for (const [pattern, words] of ERRORS) {
        const found = pattern.exec(stdout);
        if (found) return words(found);
      }
      return stdout.includes("errors") || stderr ? stdout + stderr : SILENCE;
    },
  };
}

/** Says under which address the server sees the caller. */
export const connect = (ip: string): Probe => ({
  what: `connect to ${ip}`,
  async send(from) {
    const peer = await from.tcp(ip, PORT, { seconds: 2 });
    return peer ? `seen as ${peer}` : SILENCE;
  },
});

/** To a port on which nothing listens. */
export const probeClosedPort = (protocol: "TCP" | "UDP", ip: string): Probe => ({
  what: `probe a closed ${protocol} port of ${ip}`,
  async send(from) {
    const address = `${protocol}:${ip.includes(":") ? `[${ip}]` : ip}:9,connect-timeout=2`;
    const { stderr } = await from.try(["socat", "-t2", "-", address], { input: "anyone?" });
    return stderr.includes("refused") ? "refused" : SILENCE;
  },
});

/** A full-sized TCP stream, there and back. The two ends agree on an MSS that the path between them cannot carry. */
export const transfer = (ip: string): Probe => ({
  what: `transfer to ${ip}`,
  async send(from) {
    const address = `TCP:${ip.includes(":") ? `[${ip}]` : ip}:${PORT}`;
    const script = `ip route flush cache; ip -6 route flush cache; seq 20000 | timeout 5 socat -t5 - '${address}' | tail -1`;
    return (await from.try(["sh", "-c", script])).stdout === "20000" ? "complete" : SILENCE;
  },
});

/** Sends a burst in which every packet should draw an ICMP error. */
export const flood = (ip: string): Probe => ({
  what: `flood ${ip}`,
  async send(from) {
    const { stdout } = await from.try(`ping -nq -c200 -l200 -W1 -t1 ${ip}`);
    const errors = Number(/\+(\d+) errors/.exec(stdout)?.[1] ?? 0);
    return errors === 0 ? SILENCE : errors <= 50 ? "a few errors" : `${errors} errors`;
  },
});

/** The probe, while the sender routes its target by way of `via`. */
export const routed = (cidr: string, via: string, probe: Probe): Probe => ({
  what: `${probe.what}, by way of ${via}`,
  async send(from) {
    await from.run(`ip route replace ${cidr} via ${via}`);
    return probe.send(from).finally(() => from.run(`ip route del ${cidr}`));
  },
});

/** Sends a router solicitation, with the hop limit of 255 that it needs, and counts who offers a default route. */
export const solicit = (): Probe => ({
  what: "solicit routers",
  async send(from) {
    const routes = await from.sh(`ip -6 route flush proto ra
      printf '\\x85\\0\\0\\0\\0\\0\\0\\0' | socat -u - 'IP6-SENDTO:[ff02::2]:58,so-bindtodevice=eth0,setsockopt-int=41:18:255'
      sleep 3.6; ip -6 route show default proto ra`);
    return `offered by ${routes.match(/fe80:/g)?.length ?? 0}`;
  },
});

/** A path may still be coming up, and errors are rate-limited, so an answer is waited for. Silence gets one try. */
async function outcomeOf(from: Machine, probe: Probe, wanted: string): Promise<string> {
  const end = Date.now() + 10_000;
  for (;;) {
    const outcome = await probe.send(from);
    if (outcome === wanted || wanted === SILENCE || Date.now() > end) return outcome;
  }
}

/** Machines work side by side. Each sends one probe at a time, since probes share its routes and path MTUs. */
export async function runAll(
  lab: Lab,
  checks: readonly [from: string, probe: Probe, outcome: string][],
): Promise<Map<Probe, string>> {
  const outcomes = new Map<Probe, string>();
  await Promise.all(
    [...Map.groupBy(checks, ([from]) => from).values()].map(async (own) => {
      for (const [from, probe, wanted] of own) outcomes.set(probe, await outcomeOf(lab.on(from), probe, wanted));
    }),
  );
  return outcomes;
}
