// Every way to lose the active host, for one kind of router. The same TCP connections stay open through all of them.
import { afterAll, beforeAll, expect, test } from "vitest";
import type { Routing } from "../port-forwarding/cloud.ts";
import { Lab, type Machine, waitFor } from "../support/lab.ts";
import { activeOn, FLOATING, GATEWAYS, haCloud, holders, OUTSIDE, SHARED, SNAT, standsBy, staysOn } from "./cloud.ts";

export function failoverTests(routing: Routing): void {
  let lab: Lab;
  let streams: Awaited<ReturnType<Machine["stream"]>>[];
  let webV6: string;
  const on = (name: string) => lab.on(name);

  async function openStreams(): Promise<void> {
    await waitFor(() => on("db").tcp(OUTSIDE, 80, { seconds: 2 }), "SNAT");
    streams = await Promise.all([
      on("db").stream(OUTSIDE, 80),
      on("outside").stream(FLOATING, 80),
      on("outside").stream(SHARED, 81),
    ]);
    expect(streams.map(({ peer }) => peer)).toEqual([SNAT, OUTSIDE, OUTSIDE]);
  }

  beforeAll(async () => {
    lab = await Lab.up(haCloud(routing), { apply: true, static: true });
    await Promise.all(["outside", "web", "db"].map((name) => on(name).listen(80)));
    await on("outside").run("ip route add 2001:db8:1::/64 via 2001:db8:ff::10");
    webV6 = on("web").info.addresses[1].cidr.split("/")[0];
    await activeOn(lab, "n1");
    await openStreams();
  });
  afterAll(() => lab?.down());

  /** The active gateway and the other, once that could take over. */
  async function pair(): Promise<[active: Machine, standby: Machine]> {
    const [active] = await holders(lab);
    const standby = on(GATEWAYS.find((name) => name !== active) as string);
    await standsBy(standby, streams.length);
    return [on(active), standby];
  }

  /** From outside first, which works only if the router has told its neighbours where it is. */
  async function expectTraffic(...guests: string[]): Promise<void> {
    expect(await on("outside").ping(FLOATING)).toBe(true);
    expect(await on("outside").ping(webV6)).toBe(true);
    expect(await Promise.all(streams.map((stream) => stream.echoes()))).toEqual([true, true, true]);
    expect(await on("web").tcp("10.0.2.10", 80)).toBe("10.0.1.10");
    for (const guest of guests) expect(await on(guest).tcp(OUTSIDE, 80), guest).toBe(SNAT);
  }

  async function expectReturn(host: Machine, active: Machine): Promise<void> {
    await standsBy(host, streams.length);
    await staysOn(lab, active.name);
    await expectTraffic("on-n1", "on-n2");
  }

  test("one host is active, both serve their guests, and a second apply changes nothing", async () => {
    await pair();
    await expectTraffic("on-n1", "on-n2");
    const states = GATEWAYS.map(async (name) => (await on(name).nucleon("l3 router show edge")).router.ha_state);
    expect(await Promise.all(states)).toEqual(["active", "standby"]);
    expect((await lab.apply(haCloud(routing))).flatMap(({ changes }) => changes)).toEqual([]);
  });

  test("the active host loses power, and takes nothing back when it returns", async () => {
    const [active, standby] = await pair();
    await active.powerOff();
    await activeOn(lab, standby.name);
    await expectTraffic(`on-${standby.name}`);

    // The guest asks for its routers again, and only the survivor can advertise.
    await on("web").sh("ip -6 route flush default; ip link set eth0 down; ip link set eth0 up");
    await on("web").run("ip route replace default via 10.0.1.1");
    await waitFor(async () => (await on("web").run("ip -6 route show default")).includes("proto ra"), "an RA");

    await active.powerOn();
    await active.nucleon("apply");
    await expectReturn(active, standby);
  });

  test.each([
    ["its uplink", "eth-ex", false, "br-ex has no link"],
    ["the NIC of its tunnels", "eth-ul", false, "the NIC of its tunnels has no link"],
    ["its tunnels, with the link still up", "eth-ul", true, "it has lost all of its peers at once"],
  ])("the active host loses %s, and gives way", async (_, nic, silent, reason) => {
    const [active, standby] = await pair();
    await active.cut([nic], { silent });
    await activeOn(lab, standby.name);
    await expectTraffic(`on-${standby.name}`);
    expect((await active.tryNucleon("status")).routers[0]).toMatchObject({ ha_state: "standby", gives_way: [reason] });
    await active.mend();
    await expectReturn(active, standby);
  });

  test("a standby is cut off, and the neighbours that it misled find the active host again", async () => {
    const [active, standby] = await pair();
    await standby.cut(["eth-ul"], { silent: true });
    await activeOn(lab, ...GATEWAYS);
    await activeOn(lab, active.name);
    await expectTraffic(`on-${active.name}`);
    await standby.mend();
    await expectReturn(standby, active);
  });

  test("the pair is partitioned; once that heals, one is active and the neighbours know which", async () => {
    const [active, standby] = await pair();
    await active.cut(["eth-ul"], { from: standby });
    await activeOn(lab, ...GATEWAYS);
    await active.mend();
    await waitFor(async () => (await holders(lab)).length === 1, "one to step down");
    await expectTraffic("on-n1", "on-n2");
  });

  test("a drain hands the router over, and lasts through a reboot", async () => {
    const [active, standby] = await pair();
    expect((await active.nucleon("host drain")).changed).toBe(true);
    expect(await holders(lab)).toEqual([standby.name]);
    await expectTraffic("on-n1", "on-n2");
    await active.reboot();
    await active.nucleon("apply");
    await waitFor(async () => (await standby.nucleon("status")).peers.some(({ drained }) => drained), "BFD to tell");
    expect((await standby.tryNucleon("host drain")).error.message).toContain(`edge (${active.name} is drained)`);

    await active.nucleon("host undrain");
    await expectReturn(active, standby);
  });

  test.each([
    ["off", "n1", "n2"],
    ["on", "n2", "n1"],
    ["off", "n2", "n1"],
    ["on", "n1", "n2"],
  ])("ha is turned %s, first on %s, and one host answers meanwhile", async (state, first, second) => {
    const file = lab.file("cloud.yaml", haCloud(routing, state === "on"));
    await on(first).nucleon(["apply", file]);
    await activeOn(lab, "n1");
    await staysOn(lab, "n1");
    await expectTraffic();
    for (const name of [second, "n3"]) await on(name).nucleon(["apply", file]);
    if (state === "on") await standsBy(on("n2"), streams.length);
    await expectTraffic("on-n1", "on-n2");
    expect(await holders(lab)).toEqual(["n1"]);
    for (const node of lab.nodes) expect((await node.tryNucleon("status")).drift).toEqual([]);
  });
}
