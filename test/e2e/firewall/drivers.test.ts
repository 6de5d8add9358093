import * as fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Wire } from "../support/frames.ts";
import { Lab } from "../support/lab.ts";
import { LONG, SEED } from "../support/seed.ts";
import { CASES, type Fields, packetOf, tcp, udp } from "./cases.ts";
import { cloudFor, GUESTS, type GuestName, ipOf } from "./cloud.ts";
import { reference, resourcesOf, scenario } from "./random-rules.ts";

const NAMES = Object.keys(GUESTS) as GuestName[];
const RULE_SETS = LONG ? 40 : 3;
const wires = {} as Record<GuestName, Wire>;
let lab: Lab;
let nextPort = 20_000;

/** Each packet is a connection of its own, unless it names its source port. */
async function arrive(from: GuestName, to: GuestName, list: Fields[]): Promise<boolean[]> {
  const packets = list.map((fields) => packetOf(from, to, { sourcePort: nextPort++, ...fields }));
  return (await wires[from].sendTo(wires[to], packets)).map(Boolean);
}

const applyOnN1 = (cloud: object, ...flags: string[]) =>
  lab.on("n1").nucleon(["apply", lab.file("n1.yaml", cloud), "--yes", ...flags]);

function withoutRules(driver: string, ...names: string[]) {
  const cloud = cloudFor(driver);
  for (const group of cloud.security_groups)
    group.security_group_rules = group.security_group_rules.filter((rule) => !names.includes(Object(rule).name));
  return cloud;
}

describe.each(["openvswitch", "iptables_hybrid"])("%s", (driver) => {
  beforeAll(async () => {
    lab = await Lab.up(cloudFor(driver), { static: true });
    for (const name of NAMES) wires[name] = await Wire.of(lab.on(name));
    await lab.on("server").listen(80);
    for (const { warnings } of await lab.apply(cloudFor(driver))) expect(warnings).toEqual([]);
  });

  afterAll(async () => {
    for (const name of NAMES) wires[name]?.close();
    await lab?.down();
  });

  test("the table of allowed and denied packets", async () => {
    const wrong: string[] = [];
    for (const [what, verdict, from, to, fields] of CASES) {
      const [arrived] = await arrive(from, to, [fields]);
      if (arrived !== (verdict === "allow")) wrong.push(`should ${verdict}: ${what}`);
    }
    expect(wrong).toEqual([]);
  });

  test("the chosen driver does the work, and a second apply changes nothing", async () => {
    const n1 = lab.on("n1");
    const inFlows = (await n1.flows("br-int")).some((flow) => flow.includes("conjunction("));
    const inIptables = (await n1.run("iptables-save")).includes("--match-set");
    expect({ inFlows, inIptables }).toEqual({
      inFlows: driver === "openvswitch",
      inIptables: driver !== "openvswitch",
    });
    expect((await applyOnN1(cloudFor(driver))).changes).toEqual([]);
  });

  test("a closed port gets its lease; pings and fragments cross in both families", async () => {
    expect(JSON.stringify(await lab.on("closed").lease())).toContain(ipOf("closed"));
    for (const family of [4, 6] as const) {
      expect(await lab.on("far").ping(ipOf("server", family))).toBe(true);
      await lab.on("far").run(["ping", "-c1", "-w15", "-s3000", ipOf("server", family)]);
    }
  });

  test("permitted_ethertypes and enable_ipset do their work, each under its own driver", async () => {
    const cloud = cloudFor(driver);
    Object.assign(cloud.config.securitygroup, { permitted_ethertypes: "0x88b5", enable_ipset: false });
    await applyOnN1(cloud);
    await lab.on("n1").run("ovs-appctl revalidator/wait");
    const frames = [{ ethertype: 0x88b5 }, { ethertype: 0x88b6 }];
    expect(await arrive("member", "server", frames)).toEqual([true, driver === "iptables_hybrid"]);
    const fromOffices = ["192.0.2.127", "192.0.2.128"].map((src) => tcp(22, { src }));
    expect(await arrive("open", "server", fromOffices)).toEqual([true, false]);
    expect(await lab.on("n1").run("ipset save")).toBe("");
    await applyOnN1(cloudFor(driver));
  });

  test("removing a rule ends its connections both ways, and no others", async () => {
    const stream = await lab.on("far").stream(ipOf("server"), 80);
    const reply = udp(7100, { sourcePort: 53 });
    expect(await arrive("far", "server", [udp(53, { sourcePort: 7100 })])).toEqual([true]);
    expect(await arrive("server", "far", [reply])).toEqual([true]);

    // The server may send anything, so only the connection's origin can stop its replies.
    const cloud = withoutRules(driver, "dns");
    cloud.security_groups[0].security_group_rules.push({ direction: "egress", ethertype: "IPv4" });
    await applyOnN1(cloud);
    expect(await stream.echoes()).toBe(true);
    expect(await arrive("server", "far", [reply])).toEqual([false]);
    expect(await arrive("far", "server", [udp(53, { sourcePort: 7100 })])).toEqual([false]);

    await applyOnN1(withoutRules(driver, "http"));
    expect(await stream.echoes(1)).toBe(false);
    await stream.close();
  });

  test("a member counts from the command that adds it to the one that removes it", async () => {
    const fromNewcomer = () => arrive("open", "server", [tcp(5432, { src: "10.0.0.77" })]);
    await lab.on("n1").nucleon("port add newcomer --network net --ip 10.0.0.77 --security-group clients");
    await lab.on("n1").run("ovs-appctl revalidator/wait");
    expect(await fromNewcomer()).toEqual([true]);
    await lab.on("n1").nucleon("port remove newcomer");
    await lab.on("n1").run("ovs-appctl revalidator/wait");
    expect(await fromNewcomer()).toEqual([false]);
  });

  test("no port is open, and nothing allowed is lost, while rules and drivers change", async () => {
    const other = driver === "openvswitch" ? "iptables_hybrid" : "openvswitch";
    let changing = true;
    const changes = (async () => {
      await applyOnN1(withoutRules(driver, "http", "dns"));
      // The guests are still plugged this driver's way.
      const { warnings } = await applyOnN1(cloudFor(other));
      expect(warnings).toEqual(
        driver === "openvswitch" ? [expect.stringContaining("no qbr bridge stands before")] : [],
      );
      await applyOnN1(cloudFor(driver));
    })().finally(() => (changing = false));
    const outcomes = new Set<string>();
    while (changing) outcomes.add(String(await arrive("bare", "server", [tcp(81), udp(5353)])));
    await changes;
    expect([...outcomes]).toEqual(["false,true"]);
  });

  test("a new connection that meets the datapath's flows of the other driver is judged by its rules", async () => {
    const other = driver === "openvswitch" ? "iptables_hybrid" : "openvswitch";
    const appctl = (command: string) => lab.on("n1").run(`ovs-appctl revalidator/${command}`);
    await applyOnN1(cloudFor(other));
    await appctl("purge");
    // This caches the way into conntrack, and the way on from it for this service only.
    expect(await arrive("bare", "server", [tcp(82)])).toEqual([false]);
    await appctl("pause");
    try {
      await applyOnN1(cloudFor(driver));
      expect(await arrive("bare", "server", [tcp(80), tcp(81)])).toEqual([true, false]);
    } finally {
      await appctl("resume");
    }
  });

  test("a guest takes its filter to another node, and the rules come back after a reboot", async () => {
    const verdicts = () => arrive("bare", "server", [tcp(80), tcp(81)]);
    const moved = cloudFor(driver);
    moved.ports[0]["binding:host_id"] = "n2";
    await lab.plug("server", "n2");
    await lab.apply(moved);
    // The switches learn where it went.
    await arrive("server", "bare", []);
    expect(await verdicts()).toEqual([true, false]);

    await lab.plug("server", "n1");
    await lab.apply(cloudFor(driver));
    await lab.on("n1").reboot();
    await lab.on("n1").nucleon("apply");
    expect(await verdicts()).toEqual([true, false]);
  });

  test("random rule sets agree with the reference evaluator", async () => {
    const verdicts = { true: 0, false: 0 };
    // Protocols without ports are tracked by address alone, so each direction has an address of its own.
    const senders = { 4: "10.0.0.200", 6: "fd00::200" };
    const property = fc.asyncProperty(scenario, async (one) => {
      const [base, resources] = [cloudFor(driver), resourcesOf(one)];
      const ports = base.ports.map((port) =>
        port.name === "server"
          ? { ...port, security_groups: one.own, allowed_address_pairs: Object.values(senders) }
          : { ...port, security_groups: undefined },
      );
      await applyOnN1({ ...base, ...resources, ports: [...ports, ...resources.ports] });
      await lab.on("n1").run("ovs-appctl revalidator/wait");

      for (const [direction, probes] of Map.groupBy(one.probes, (probe) => probe.direction)) {
        const arrived = await (direction === "ingress"
          ? arrive(
              "open",
              "server",
              probes.map((probe) => ({ ...probe, src: probe.remote })),
            )
          : arrive(
              "server",
              "open",
              probes.map((probe) => ({ ...probe, src: senders[probe.family], dst: probe.remote })),
            ));
        expect(probes.filter((probe, index) => arrived[index] !== reference(one, probe))).toEqual([]);
        for (const verdict of arrived) verdicts[`${verdict}`]++;
      }
    });
    await fc.assert(property, { seed: SEED, numRuns: RULE_SETS, endOnFailure: true });
    expect(Math.min(verdicts.true, verdicts.false)).toBeGreaterThan(10 * RULE_SETS);
  });

  test("noop filters nothing, says so, and leaves no rule or set behind", async () => {
    const n1 = lab.on("n1");
    const { warnings } = await applyOnN1(cloudFor("neutron.agent.firewall.NoopFirewallDriver"));
    expect(warnings).toEqual([expect.stringContaining("nothing enforces the security groups")]);
    await n1.run("ovs-appctl revalidator/wait");
    expect(await arrive("bare", "closed", [tcp(81), udp(9, { src: "10.9.9.9" })])).toEqual([true, true]);
    expect(await n1.sh("iptables-save; ip6tables-save; ipset save")).not.toMatch(/neutron-openvswi|NIPv/);
  });
});
