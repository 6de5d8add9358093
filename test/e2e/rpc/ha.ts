// The life of two HA routers whose gateway n1 goes from Neutron's agents to nucleon and back. n2 is always nucleon's.
// The tests build on one another.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { OUTSIDE } from "./cloud.ts";
import { type HaSite, NAMES, ROUTERS, STREAMS, type Stream } from "./ha-site.ts";

const SLOW = { timeout: 600_000 };
const AGENTS = "ovs,l3,metering,metadata";
/** Longer than a standby waits for an advertisement. */
const ELECTION_MS = 7500;

const EVERY_STREAM = Object.keys(STREAMS) as Stream[];
/** What survives a failover from a node of Neutron's, which has no conntrackd. */
const FLOATING_STREAMS: Stream[] = ["central floating IP", "dvr floating IP"];

export function haTests(site: () => HaSite): void {
  /** Causes a failover, across which these connections stay open. */
  async function failOver(to: string, streams: readonly Stream[], cause: () => Promise<unknown>): Promise<void> {
    await site().keepingStreams(streams, async () => {
      await cause();
      await site().becomesActive(to);
    });
    await site().expectRouting();
  }

  /** Does `work` on the active n1, which keeps its keepalived processes and its connections. */
  async function withoutFailover(work: () => Promise<void>): Promise<void> {
    const before = await site().keepalivedOn("n1");
    await site().standingBy("n2", () =>
      site().keepingStreams(EVERY_STREAM, async () => {
        await work();
        await sleep(ELECTION_MS);
      }),
    );
    expect(await site().keepalivedOn("n1")).toEqual(before);
    await site().expectRouting();
    await site().serverShows({ n1: "active", n2: "standby" });
  }

  const drain = (node: string) => () => site().on(node).nucleon("host drain");
  const undrain = (node: string) => site().on(node).nucleon("host undrain");

  test("a node of nucleon's stands by for the routers of a node of Neutron's", SLOW, async () => {
    site().startPython("openvswitch", "l3");
    await site().start("n3", "ovs,l3");
    await waitFor(async () => (await site().aliveAgents()).length === 4, "four agents", 240);
    await site().addRouters();
    await site().serverShows({ n1: "active" });
    await site().expectRouting();
    await site().start("n2", AGENTS);
    await site().keepalivedOn("n2");
    await site().serverShows({ n1: "active", n2: "standby" });
    await site().portsAreUp();
    // After a restart, the guests' node has its table from the server's ports, and from no message.
    await site().daemon.n3.stop();
    await site().start("n3");
  });

  test("a live master is taken over without a failover", SLOW, async () => {
    await withoutFailover(async () => {
      await site().stopPython("openvswitch", "l3");
      await site().start("n1", AGENTS);
      await site().settled("n1");
    });
    expect(await site().on("n1").run("ps -eo args")).not.toContain("neutron-keepalived-state-change");
    await site().addForwardings();
    await site().expectForwarding();
  });

  test("between nucleon's nodes, a drain keeps connections through SNAT, and the ports follow", SLOW, async () => {
    const { id } = site();
    await site().make("metering/metering-labels", "label", { name: "egress" });
    const rule = { metering_label_id: id.label, direction: "egress", destination_ip_prefix: "203.0.113.0/24" };
    await site().make("metering/metering-label-rules", "label-rule", rule);
    await failOver("n2", EVERY_STREAM, drain("n1"));
    await site().serverShows({ n1: "standby", n2: "active" });
    await site().expectForwarding();
    await waitFor(
      async () => (await site().on("central-snat").tcp(OUTSIDE, 80)) && (await site().labelPackets("n2")) > 0,
    );
    expect(await site().askNova("central-snat")).toMatchObject({ "x-instance-id": "vm-central-snat" });
    await undrain("n1");
    await site().portsFollow("n2");
    for (const name of NAMES)
      for (const use of ["floating", "forwarding"]) await site().becomes("floatingips", `${name}-${use}`, "ACTIVE");
  });

  test("so does a lost uplink", SLOW, async () => {
    await failOver("n1", EVERY_STREAM, () => site().on("n2").cut(["eth-ex"]));
    await site().on("n2").mend();
    await site().serverShows({ n1: "active", n2: "standby" });
    await site().portsFollow("n1");
  });

  test("a live master is given back without a failover", SLOW, async () => {
    const n1 = site().on("n1");
    await withoutFailover(async () => {
      await site().daemon.n1.stop();
      site().startPython("openvswitch", "l3");
      await site().pythonSynced("openvswitch", "l3");
      const isNeutrons = "! grep -q follow.sh /var/lib/neutron/ha_confs/*/keepalived.conf && echo yes";
      await waitFor(() => n1.sh(isNeutrons), "Neutron's agent to configure keepalived", 120);
      await waitFor(() => n1.nucleon("rpc release"), "the release");
    });
    expect(await n1.run("ps -eo args")).not.toMatch(/conntrackd|monitor\.sh/);
  });

  test("routers fail over from Neutron's node to nucleon's, and are drained back", SLOW, async () => {
    await failOver("n2", FLOATING_STREAMS, () => site().setVrrpLinks("n1", "down"));
    await site().setVrrpLinks("n1", "up");
    await site().serverShows({ n1: "standby", n2: "active" });
    // The server rebinds ports one by one, so two hosts' reports must not overlap.
    await site().portsFollow("n2");
    // Neutron's SNAT namespace picks up no connection in mid-stream.
    await failOver("n1", ["central floating IP"], drain("n2"));
    await undrain("n2");
    await site().serverShows({ n1: "active", n2: "standby" });
    // Neutron's OVS agent wires a rebound port anew, and needs the broker to finish that.
    await site().portsFollow("n1");
  });

  test(
    "Neutron's node takes over when nucleon's loses power, and keeps the routers when it returns",
    SLOW,
    async () => {
      await failOver("n2", FLOATING_STREAMS, () => site().setVrrpLinks("n1", "down"));
      await site().setVrrpLinks("n1", "up");
      await site().serverShows({ n1: "standby", n2: "active" });
      await site().portsFollow("n2");
      await failOver("n1", ["central floating IP"], () => site().on("n2").powerOff());
      await site().portsFollow("n1");

      await site().on("n2").powerOn();
      await site().start("n2", AGENTS);
      await site().keepalivedOn("n2");
      await sleep(ELECTION_MS);
      expect([await site().activeOn("n1"), await site().activeOn("n2")]).toEqual([NAMES, []]);
      await site().serverShows({ n1: "active", n2: "standby" });
      await site().portsAreUp();
    },
  );

  test("nucleon's node takes over from a dead one without the broker, and reports that later", SLOW, async () => {
    const { broker } = site().neutron;
    await broker.kill();
    await failOver("n2", FLOATING_STREAMS, () => site().on("n1").powerOff());
    await broker.start();
    await site().serverShows({ n2: "active" });
  });

  test("a drain that no standby answers is refused, and undone", SLOW, async () => {
    expect((await site().on("n2").tryNucleon("host drain")).error.message).toContain("no standby took over");
    await site().becomesActive("n2");
  });

  test("a deleted floating IP stops passing, and a deleted router leaves nothing", SLOW, async () => {
    const { id, neutron } = site();
    await site().expectRouting();
    for (const name of NAMES) {
      const forwardings = `floatingips/${id[`${name}-forwarding`]}/port_forwardings`;
      const { port_forwardings } = await neutron.api("GET", forwardings);
      await neutron.api("DELETE", `${forwardings}/${port_forwardings[0].id}`);
      for (const use of ["floating", "forwarding"]) await neutron.api("DELETE", `floatingips/${id[`${name}-${use}`]}`);
      await site().closes("outside", ROUTERS[name].fip, 80);
      await neutron.api("PUT", `routers/${id[name]}/remove_router_interface`, { subnet_id: id[`${name}-net-v4`] });
      await neutron.api("DELETE", `routers/${id[name]}`);
    }
    const leftovers =
      "ls /run/netns; pgrep -l 'keepalived|conntrackd'; find /var/lib/neutron -path '*ha_confs/*'; true";
    await expect.poll(() => site().on("n2").sh(`set +e; ${leftovers}`), { timeout: 60_000 }).toBe("");
  });
}
