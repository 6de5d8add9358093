// The baseline of the failover benchmark: one HA router under Neutron's own agents, with their default timers.
import { OUTSIDE, TestCloud } from "../e2e/rpc/cloud.ts";
import { type Machine, waitFor } from "../e2e/support/lab.ts";
import { Neutron } from "../e2e/support/neutron.ts";
import { Processes } from "./agent-costs.ts";
import { withLab } from "./measure.ts";
import { longestSilence } from "./silence.ts";

const GATEWAYS = ["n1", "n2"];
const GUEST = "10.0.1.21";
/** keepalived, and the neutron-keepalived-state-change that follows it, which renames itself after Python. */
const isHaDaemon = (name: string, commandLine: string) =>
  name === "keepalived" || commandLine.includes("neutron-keepalived-state-change");

export interface NeutronFailover {
  /** The longest silence of a guest's pings through the router, when its active host loses power. */
  milliseconds: number;
  /** The PSS of what HA adds to the router on its active host. The metadata proxy is not counted. */
  megabytes: number;
}

/** Returns a guest on n3, behind an HA router. */
async function addRouter(cloud: TestCloud): Promise<Machine> {
  const { id, neutron } = cloud;
  await cloud.publicNetwork("203.0.113.0/24", { allocation_pools: [{ start: "203.0.113.100", end: "203.0.113.250" }] });
  await cloud.network("red", "10.0.1.0/24", {}, { enable_dhcp: false });
  await cloud.make("security-groups", "web", { name: "web" });
  await cloud.make("routers", "router", { ha: true, external_gateway_info: { network_id: id.public } });
  await neutron.api("PUT", `routers/${id.router}/add_router_interface`, { subnet_id: id["red-v4"] });
  const guest = await cloud.guest("a", { node: "n3", network: "red", ip: GUEST });
  await guest.sh(`ip address add ${GUEST}/24 dev eth0; ip route add default via 10.0.1.1`);
  return guest;
}

/** The active host, once the other one stands by. */
function activeHost({ id, lab, neutron }: TestCloud): Promise<Machine> {
  const probe = async () => {
    const { agents } = await neutron.api("GET", `routers/${id.router}/l3-agents`);
    const active = agents.filter(({ ha_state }) => ha_state === "active");
    const running = GATEWAYS.every((name) => new Processes(lab.on(name), (comm) => comm === "keepalived").count > 0);
    return running && active.length === 1 ? lab.on(active[0].host) : undefined;
  };
  return waitFor(probe, "an election", 300);
}

export const measureNeutronFailover = (): Promise<NeutronFailover> =>
  withLab(undefined, { nodes: [...GATEWAYS, "n3"], hosts: ["ctl"] }, async (lab) => {
    const cloud = new TestCloud(lab, await Neutron.start(lab));
    for (const node of lab.nodes) {
      await cloud.neutron.prepareNode(node);
      cloud.neutron.startPythonAgents(node, GATEWAYS.includes(node.name) ? ["openvswitch", "l3"] : ["openvswitch"]);
    }
    await waitFor(async () => (await cloud.aliveAgents()).length === 5, "five agents", 300);
    const guest = await addRouter(cloud);
    await waitFor(() => guest.ping(OUTSIDE), "the router", 300);
    await activeHost(cloud);
    for (const node of lab.nodes) await new Processes(node, (name) => name.startsWith("neutron-")).becomeQuiet();

    const active = await activeHost(cloud);
    const megabytes = (new Processes(active, isHaDaemon).mebibytes("Pss") * 2 ** 20) / 1e6;
    return { milliseconds: await longestSilence([guest], OUTSIDE, 0.01, () => active.powerOff()), megabytes };
  });
