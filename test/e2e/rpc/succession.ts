// Neutron's agents and nucleon, side by side and one after the other.
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import type { PythonAgent } from "../support/neutron.ts";
import { GUESTS, OUTSIDE } from "./cloud.ts";
import { acrossRelease, acrossTakeOver, forwardingTests } from "./forwarding.ts";
import { expectNewNetworkToWork, mixedTests } from "./mixed.ts";
import { ALL_AGENTS, type Site } from "./site.ts";

const SLOW = { timeout: 600_000 };

/** What a take-over must adopt rather than make anew. */
async function identityOf(site: Site) {
  const n1 = site.on("n1");
  return {
    namespaces: await n1.sh("stat -c '%n %i' /run/netns/*"),
    ports: await n1.sh("ovs-vsctl -f csv --columns=_uuid,name,tag list Port | grep -E 'tap|qr-|qg-|sg-|fg-' | sort"),
    dnsmasq: await n1.run("pgrep -x dnsmasq"),
    // The guests'. Neutron's agent also writes leases for router ports, which never ask for one.
    leases: await n1.sh("grep -h ' 10.0...2. ' /var/lib/neutron/dhcp/*/leases"),
  };
}

async function takeOver(
  site: Site,
  stopping: PythonAgent[],
  agents: string,
  { settings = [] as string[], whileNoAgentRuns = async () => {} } = {},
): Promise<void> {
  const before = await identityOf(site);
  await site.withoutLoss(async () => {
    await Promise.all([site.stopPython(...stopping), site.daemon.n1?.stop()]);
    await whileNoAgentRuns();
    await site.start("n1", agents, settings);
    await site.settled("n1");
  });
  expect(await identityOf(site)).toEqual(before);
  for (const bridge of ["br-int", "br-tun", "br-ex"])
    expect((await site.on("n1").flows(bridge)).filter((flow) => !flow.includes("cookie=0x6e7"))).toEqual([]);
}

export function centralTests(site: () => Site): void {
  test("a node of Neutron's and one of nucleon's make one cloud", SLOW, async () => {
    await Promise.all(["n1", "n2"].map((node) => site().neutron.prepareNode(site().on(node))));
    site().startPython("openvswitch", "dhcp", "l3", "metering");
    await site().start("n2", "ovs");
    await waitFor(async () => (await site().aliveAgents()).length === 5, "five agents", 240);
    await site().build(false);
    await site().check();
  });

  test("--check beside Neutron's agents shows the take-over, and changes nothing", async () => {
    const { neutron } = site();
    const n1 = site().on("n1");
    const state = async () => ({
      ...(await identityOf(site())),
      flows: await n1.flows("br-int"),
      stored: await n1.run("ls -A /var/lib/nucleon"),
      // Neutron's OVS agent reports its start a second time, after its first sync.
      agents: (await neutron.list("agents?fields=id&fields=binary&fields=started_at&sort_key=id&sort_dir=asc")).filter(
        ({ binary }) => binary !== "neutron-openvswitch-agent",
      ),
      ports: await neutron.list("ports?fields=id&fields=status&fields=revision_number"),
    });
    await site().portsAreUp();
    const before = await state();
    const { changes } = await n1.nucleon([...site().listenCommand(n1, ALL_AGENTS), "--check", "--diff"]);
    expect(changes).toContainEqual(
      expect.objectContaining({ action: "delete", kind: "flow", before: expect.any(String) }),
    );
    expect(changes.filter(({ kind }) => ["namespace", "link", "address"].includes(kind))).toEqual([]);
    expect(await state()).toEqual(before);
  });

  test("a take-over that would change what passes is refused, with the ports and the option", SLOW, async () => {
    const { neutron, id } = site();
    const n1 = site().on("n1");
    await site().make("security-groups", "stateless", { name: "stateless", stateful: false });
    await neutron.update("ports", id.e, { security_groups: [id.stateless] });
    await waitFor(() => site().on("f").cannotPing(GUESTS.e.ip), "Neutron's agent to apply the group");
    expect(await site().on("e").ping(GUESTS.f.ip)).toBe(true);
    await site().stopPython("openvswitch");
    const flows = await n1.flows("br-int");
    const refusal = async (...flags: string[]) => {
      const { status, stderr } = await n1.try(["nucleon", ...site().listenCommand(n1, "ovs"), ...flags]);
      expect(status, stderr).toBe(2);
      return stderr;
    };
    expect(await refusal("--unset", "securitygroup.firewall_driver")).toMatch(RegExp(`${id.a}.*firewall_driver`, "s"));
    expect(await refusal("--check")).toMatch(RegExp(`ports: ${id.e} \\(e\\)\\s.*enforce_stateless`, "s"));
    expect(await n1.flows("br-int")).toEqual(flows);
  });

  test("taking over the switch loses no packet, and Neutron's routers are metered and get metadata", SLOW, async () => {
    await takeOver(site(), ["metering"], "ovs,metering,metadata", {
      settings: ["securitygroup.enforce_stateless=false"],
    });
    await site().neutron.update("ports", site().id.e, { security_groups: [site().id.web] });
    expect(await site().labelPackets("n1")).toBeGreaterThan(20);
    expect(await site().askNova("c")).toMatchObject({ "x-instance-id": "vm-c", "x-forwarded-for": GUESTS.c.ip });
  });

  mixedTests(site);

  test("taking over the rest loses no packet, and adopts ports, namespaces, dnsmasq and leases", SLOW, () =>
    acrossTakeOver(site(), `qrouter-${site().id.router}`, (whileNoAgentRuns) =>
      takeOver(site(), ["dhcp", "l3"], ALL_AGENTS, { whileNoAgentRuns }),
    ),
  );

  test("nucleon's agents carry a central router's cloud, and the server shows them alive", SLOW, async () => {
    await site().check();
    const before = await site().labelPackets("n1");
    expect(await site().on("a").ping(OUTSIDE)).toBe(true);
    expect(await site().labelPackets("n1")).toBeGreaterThan(before);
    const listed = JSON.parse(await site().neutron.openstack("network", "agent", "list", "--host", "n1", "-f", "json"));
    expect(listed.map((agent) => `${agent["Agent Type"]} ${agent.Alive}`).sort()).toEqual(
      ["DHCP", "L3", "Metadata", "Metering", "Open vSwitch"].map((kind) => `${kind} agent true`),
    );
    const configurationOf = async (kind: string) => (await site().agent("n1", kind)).configurations;
    await expect.poll(() => configurationOf("l3"), { timeout: 60_000 }).toMatchObject({ routers: 1, floating_ips: 1 });
    expect(await configurationOf("openvswitch")).toMatchObject({
      bridge_mappings: { physnet1: "br-ex" },
      tunnel_types: ["vxlan"],
      extensions: ["qos"],
    });
  });

  test("--once syncs, reports and exits, and a second run has nothing to do", async () => {
    const { neutron, lab, id } = site();
    await site().daemon.n2.stop();
    const guest = await site().guest("late", { node: "n2", network: "green", ip: "10.0.3.40" });
    expect(await lab.on("n2").nucleon("rpc listen --once")).toMatchObject({ changed: true });
    await site().becomes("ports", "late", "ACTIVE");
    await site().lease("late", "10.0.3.40");
    expect(await guest.ping(GUESTS.e.ip)).toBe(true);
    expect(await lab.on("n2").nucleon("rpc listen --once")).toMatchObject({ changed: false });
    await lab.unplug("late");
    await neutron.api("DELETE", `ports/${id.late}`);
    await site().start("n2");
  });
}

export function distributedTests(site: () => Site): void {
  test("nucleon's agents carry a distributed router's cloud", SLOW, async () => {
    const { neutron, id } = site();
    await site().removeRouter();
    await site().hasNamespace("n1", `qrouter-${id.router}`, false);
    await Promise.all([site().daemon.n1.stop(), site().daemon.n2.stop()]);
    await Promise.all([neutron.prepareNode(site().on("n1"), "dvr_snat"), neutron.prepareNode(site().on("n2"), "dvr")]);
    await Promise.all([site().start("n1"), site().start("n2", "ovs,l3,metering")]);
    await site().router(true);
    await site().check();
    expect(await site().namespaces("n2")).toEqual([`fip-${id.public}`, `qrouter-${id.router}`]);
    // The floating IP's traffic is counted where it leaves.
    await waitFor(async () => (await site().on("b").ping(OUTSIDE)) && (await site().labelPackets("n2")) > 0);
  });

  forwardingTests(site);

  test("a restart of a node with a distributed router loses no packet", SLOW, () =>
    site().withoutLoss(async () => {
      for (const node of ["n1", "n2"]) {
        await site().daemon[node].stop("SIGKILL");
        await site().start(node);
        await site().settled(node);
      }
    }),
  );

  test("giving the switch back keeps connections open, and nucleon routes on Neutron's switch", SLOW, async () => {
    const n1 = site().on("n1");
    const rules = site().lab.file("rules.yaml", { wrap_name: "own", ipv4: { filter: { INPUT: ["-p sctp -j DROP"] } } });
    await n1.nucleon(["iptables", "apply", rules]);
    const stop = await site().startTraffic([]);
    await site().daemon.n1.stop();
    expect((await n1.tryNucleon("rpc release")).error.message).toContain("still forwards by nucleon's flows");
    site().startPython("openvswitch");
    await site().pythonSynced("openvswitch");
    await waitFor(() => n1.nucleon("rpc release"), "the release");
    // A rule set is the operator's own, and stays nucleon's.
    expect(await n1.nucleon(["iptables", "remove", rules])).toMatchObject({ changed: true });
    expect(await n1.run("iptables-save")).not.toContain("own-INPUT");
    expect((await n1.flows("br-int")).filter((flow) => flow.includes("cookie=0x6e7"))).toEqual([]);
    await site().start("n1", "dhcp,l3");
    await site().settled("n1");
    expect((await stop()).open).toEqual([true, true, true]);
    await expectNewNetworkToWork(site(), "ours", "n2", "10.0.8");
  });

  test("giving the rest back leaves nothing of nucleon's, in a cloud with a node of each kind", SLOW, async () => {
    const n1 = site().on("n1");
    const stop = await site().startTraffic([]);
    await acrossRelease(site(), async () => {
      await site().daemon.n1.stop();
      site().startPython("dhcp", "l3");
      await site().pythonSynced("dhcp", "l3");
      await n1.nucleon("rpc release");
    });
    expect((await stop()).open).toEqual([true, true, true]);
    expect(await n1.sh(`find /var/lib/nucleon -name "*.json"; ovsdb-client dump | grep nucleon || true`)).toBe("");
    expect(await n1.run("pgrep -ax haproxy")).toMatch(/^.*ns-metadata-proxy.*$/);
    expect(await n1.nucleon("rpc release")).toMatchObject({ changed: false });
    await site().check();
  });

  test("taking over a whole node with a distributed router loses no packet", SLOW, async () => {
    await acrossTakeOver(site(), `snat-${site().id.router}`, (whileNoAgentRuns) =>
      takeOver(site(), ["openvswitch", "dhcp", "l3"], ALL_AGENTS, { whileNoAgentRuns }),
    );
    await site().check();
  });

  test("a distributed router goes without a trace, and gives its nodes' public addresses back", async () => {
    await site().removeRouter();
    for (const node of ["n1", "n2"])
      await waitFor(async () => (await site().namespaces(node)).every((name) => name.startsWith("qdhcp-")), node);
    await waitFor(async () => (await site().neutron.list(`ports?network_id=${site().id.public}`)).length === 0);
  });
}
