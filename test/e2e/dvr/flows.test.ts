import { afterAll, beforeAll, expect, test } from "vitest";
import { compareWithSwitch, type OptionSet, readCatalogue, uncoveredRows } from "../support/catalogue.ts";
import { Lab, type Machine } from "../support/lab.ts";

const ROWS = readCatalogue("standard");
const [OWN, SECOND, THIRD] = ["fa:16:3f:00:00:11", "fa:16:3f:00:00:12", "fa:16:3f:00:00:13"];
const PHYSICAL = "--bridge-mappings physnet1:br-ex,physnet2:br-vlan";
const physicalBridges = ["br-ex", "br-vlan"];
const ALL_TUNNELS = ["tunnels", "vxlan", "gre", "geneve"];

/** Each starts from the one before, so that every row is also seen to go. */
const STEPS: (OptionSet & { command: string })[] = [
  { command: `br setup ${PHYSICAL}`, conditions: [], physicalBridges },
  {
    command: `dvr flows --mac ${OWN} --peer-mac ${SECOND} --peer-mac ${THIRD}`,
    conditions: ["dvr"],
    values: { peer_dvr_mac: [SECOND, THIRD] },
    physicalBridges,
  },
  {
    command: "br setup --local-ip 198.51.100.11 --tunnel-types vxlan,gre,geneve --l2-population --arp-responder",
    conditions: ["dvr", "arp_responder", ...ALL_TUNNELS],
    values: { peer_dvr_mac: [SECOND, THIRD] },
    physicalBridges,
  },
  {
    command: `dvr flows --peer-mac ${THIRD.toUpperCase()}`,
    conditions: ["dvr", "arp_responder", ...ALL_TUNNELS],
    values: { peer_dvr_mac: THIRD },
    physicalBridges,
  },
  {
    command: "br setup --tunnel-types vxlan --no-arp-responder --veth",
    conditions: ["dvr", "tunnels", "vxlan"],
    values: { peer_dvr_mac: THIRD },
    physicalBridges,
  },
  { command: "dvr flows --off", conditions: ["tunnels", "vxlan"], physicalBridges },
];

let lab: Lab;
let n1: Machine;
beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1"] });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

test("the steps cover every row of the catalogue", () => {
  expect(uncoveredRows(ROWS, STEPS)).toEqual([]);
});

test.each(STEPS)("after `$command` the switch holds the catalogue's rows, and no others", async (step) => {
  expect((await n1.nucleon(step.command)).changed).toBe(true);
  const { missing, extra } = await compareWithSwitch(ROWS, step, (...argv) => n1.run(argv));
  expect(missing).toEqual([]);
  const learner = expect.stringMatching(/^br-tun table:10 priority=1 actions=learn\(table=20,.*\),output:\d+$/);
  expect(extra).toEqual(step.conditions.includes("tunnels") ? [learner] : []);
  expect((await n1.nucleon(step.command)).changed).toBe(false);
});

test.each([
  ["dvr flows --unset ovs.local_ip", /enable_distributed_routing.*local_ip/],
  [`dvr flows --peer-mac ${OWN}`, /--peer-mac: .* own DVR MAC/],
  ["dvr flows --mac 01:00:5e:00:00:01", /--mac: .* not a unicast MAC/],
  ["dvr flows --peer-mac nonsense", /--peer-mac: "nonsense" is not a MAC/],
  ["l3 router add edge --distributed", /distributed, but enable_distributed_routing is off/],
  [
    "l3 router add edge --distributed --set agent.enable_distributed_routing=true --set agent_mode=legacy",
    /distributed, but agent_mode is legacy/,
  ],
])("`%s` is refused", async (command, message) => {
  const { status, error } = await n1.tryNucleon(command);
  expect([status, error.message]).toEqual([2, expect.stringMatching(message)]);
});

test("--print names the tables without root or a switch, and changes nothing", async () => {
  const before = await n1.flows("br-int");
  const options = `--peer-mac ${SECOND} --set agent.tunnel_types=gre --set ovs.local_ip=198.51.100.11`;
  const asNobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
  await n1.run("install -m 755 dist/nucleon /run/nucleon-copy");
  const text = await n1.run(`${asNobody} /run/nucleon-copy dvr flows --print ${options}`, {
    env: { OVS_RUNDIR: "/none" },
  });
  expect(text).toContain(`  table 9 DVR_NOT_LEARN\n    priority=1,dl_src=${SECOND} actions=output:patch-int\n`);

  const { flows } = await n1.nucleon("dvr flows --print");
  expect(flows).toContainEqual({
    bridge: "br-vlan",
    table: 3,
    table_name: "DVR_NOT_LEARN_VLAN",
    priority: 2,
    match: `dl_src=${THIRD}`,
    actions: "output:phy-br-vlan",
  });
  expect(await n1.flows("br-int")).toEqual(before);
});
