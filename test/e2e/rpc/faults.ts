// Faults under traffic. NUCLEON_SEED picks the moments, and NUCLEON_LONG repeats each fault many times.
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { LONG, SEED } from "../support/seed.ts";
import { FLOATING, OUTSIDE } from "./cloud.ts";
import type { Path, Site } from "./site.ts";

const TIMEOUT = LONG ? 7_200_000 : 600_000;
/** Each ping costs the switches a tenth of a core, for minutes. A long run has them on every path. */
const PINGED: Path[] | undefined = LONG ? undefined : ["routed", "floating"];
const moments = (count: number, longestMs: number) =>
  fc.sample(fc.noBias(fc.nat(longestMs)), { seed: SEED, numRuns: LONG ? count * 10 : count });

/** All that could leak, or be deleted by mistake. */
async function inventory(site: Site) {
  const of = async (node: string) => ({
    namespaces: await site.namespaces(node),
    ports: await site.on(node).run("ovs-vsctl list-ports br-int"),
    links: await site.on(node).run("ls /sys/class/net"),
    daemons: await site.on(node).sh("ps -eo comm | grep -E 'dnsmasq|haproxy|radvd' | sort"),
  });
  return { n1: await of("n1"), n2: await of("n2") };
}

async function returnsTo(site: Site, before: Awaited<ReturnType<typeof inventory>>): Promise<void> {
  await expect.poll(() => inventory(site), { timeout: 120_000, interval: 500 }).toEqual(before);
  await Promise.all([site.settled("n1"), site.settled("n2")]);
}

/** A change for each of the OVS, DHCP and L3 agents, which concerns none of the traffic. */
async function addExtras(site: Site): Promise<void> {
  await site.allow("extra-rule", { protocol: "tcp", port_range_min: 81, port_range_max: 81 });
  await site.network("extra", "10.0.9.0/24");
  await site.make("routers", "extra-router", { external_gateway_info: { network_id: site.id.public } });
}

async function extrasArrive(site: Site): Promise<void> {
  await site.hasNamespace("n1", `qdhcp-${site.id.extra}`);
  await site.hasNamespace("n1", `qrouter-${site.id["extra-router"]}`);
  expect(await site.on("outside").tcp(FLOATING, 81, { seconds: 120 })).toBe(OUTSIDE);
}

async function removeExtras({ neutron, id }: Site): Promise<void> {
  await neutron.api("DELETE", `security-group-rules/${id["extra-rule"]}`);
  await neutron.api("DELETE", `routers/${id["extra-router"]}`);
  await neutron.api("DELETE", `networks/${id.extra}`);
}

/** Adds or deletes the rules that cut both nodes off from the controller. */
async function partition(site: Site, verb: "-A" | "-D"): Promise<void> {
  const nodes = `${site.on("n1").ip},${site.on("n2").ip}`;
  for (const rule of [`INPUT -s ${nodes}`, `OUTPUT -d ${nodes}`])
    await site.neutron.host.run(`iptables ${verb} ${rule} -j DROP`);
}

/** Returns the way to wait for a line that is logged from now on. */
const notices = (site: Site, node: string, text: string) => {
  const from = site.daemon[node].stdout.length;
  return () => waitFor(() => site.daemon[node].stdout.includes(text, from), `${node} to log "${text}"`, 120);
};

export function faultTests(site: () => Site): void {
  const underTraffic = (name: string, fault: (site: Site) => Promise<void>) =>
    test(`${name} (seed ${SEED})`, { timeout: TIMEOUT }, async () => {
      await site().portsAreUp();
      const before = await inventory(site());
      await site().withoutLoss(async () => {
        await fault(site());
        await returnsTo(site(), before);
      }, PINGED);
      await site().closes("outside", FLOATING, 81);
    });

  underTraffic("a restart changes nothing", async (site) => {
    for (const node of ["n1", "n2"]) {
      expect(await site.daemon[node].stop()).toBe(0);
      const { events } = await site.start(node);
      expect(events.find(({ event }) => event === "ready").changes).toEqual([]);
    }
  });

  underTraffic("kill -9 at any point loses no packet and leaks nothing", async (site) => {
    // A moment counts from the first sync's end, which is where the work on the host begins.
    const killAndRestart = async (delays: number[]) => {
      for (const [turn, delay] of delays.entries()) {
        await Promise.all(
          ["n1", "n2"].map(async (node) => {
            await site.daemon[node].stop("SIGKILL");
            const daemon = site.spawn(node);
            if (turn % 3 > 0) await daemon.waitForOutput(node === "n1" ? "l3 agent is in sync" : "in sync", 120);
            await sleep(delay);
          }),
        );
      }
    };
    const delays = moments(6, 400);
    for (let at = 0; at < delays.length; at += 6) {
      await Promise.all([addExtras(site), killAndRestart(delays.slice(at, at + 3))]);
      await extrasArrive(site);
      await Promise.all([removeExtras(site), killAndRestart(delays.slice(at + 3, at + 6))]);
    }
  });

  underTraffic("changes that a node missed while it was cut off from the broker arrive", async (site) => {
    for (const delay of moments(1, 3000)) {
      const noticed = ["n1", "n2"].map((node) => notices(site, node, "lost the broker"));
      await partition(site, "-A");
      await addExtras(site);
      for (const wait of noticed) await wait();
      await sleep(delay);
      expect(await site.health("n1")).toContain("server: ");
      await partition(site, "-D");
      await extrasArrive(site);
      await removeExtras(site);
    }
  });

  underTraffic("changes whose messages died with the broker arrive, and nothing is deleted", async (site) => {
    const { broker } = site.neutron;
    for (const delay of moments(1, 3000)) {
      // The messages cannot get out before the broker dies, and a new one has no queues.
      await partition(site, "-A");
      await addExtras(site);
      await broker.kill();
      await partition(site, "-D");
      // This one starts with no broker at all.
      await site.daemon.n2.stop("SIGKILL");
      await site.spawn("n2").waitForOutput("cannot use the broker");
      await sleep(delay);
      await broker.start();
      await extrasArrive(site);
      await removeExtras(site);
    }
  });

  underTraffic("a restart of the server, with a node starting meanwhile, deletes nothing", async (site) => {
    for (const delay of moments(1, 3000)) {
      await addExtras(site);
      await sleep(delay / 10);
      await site.neutron.server.crash();
      await site.daemon.n1.stop("SIGKILL");
      site.spawn("n1");
      await sleep(delay);
      await site.neutron.startServer();
      await extrasArrive(site);
      await removeExtras(site);
    }
  });
}
