// The metering agent's notifications under granular_traffic_data.
import { startPeer } from "../../../e2e/rpc/site.ts";
import { OUTSIDE } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const PROJECT = "metered";
/** The bytes of a usual ping, and what each of the counted ones has more. That tells them from the warm-up's. */
const [USUAL, EXTRA] = [84, 100];

const granular: Scenario = {
  name: "traffic is reported by label, router and project",
  agents: () => ({ metering: { DEFAULT: { granular_traffic_data: true } } }),
  async run(cloud) {
    const { id, neutron } = cloud;
    const [, config] = neutron.configFlags(cloud.on("n1"), []);
    const collector = await startPeer(neutron.host, config, "collect", "notifications");
    await cloud.network("metered", "10.169.4.0/24", {}, { enable_dhcp: false });
    const snat = await cloud.addRouter("metered-router", ["metered-v4"], { project_id: PROJECT });
    const guest = await cloud.addGuest("metered-a", { node: "n1", network: "metered", ip: "10.169.4.21" });
    await cloud.expect("SNAT", snat, () => guest.tcp(OUTSIDE, 80));
    await cloud.make("metering/metering-labels", "metered-label", { name: "out", project_id: PROJECT });
    const [router, label] = [id["metered-router"], id["metered-label"]];
    const rule = { metering_label_id: label, direction: "egress", source_ip_prefix: "10.169.4.21/32" };
    await cloud.make("metering/metering-label-rules", "metered-rule", rule);
    // Neutron's agent reports on a router only once a sync has named it: at its start, or up to 80 s later.
    if (cloud.runBy === "neutron") {
      await cloud.stopPythonOn("n1", "metering");
      cloud.startPythonOn("n1", "metering");
    }

    const finish = async () => {
      await neutron.api("DELETE", `metering/metering-labels/${label}`);
      await collector.stop("SIGKILL");
    };
    const reports = () => collector.events.filter(({ project_id }) => project_id === PROJECT);
    const eventsOf = (...kinds: string[]) => new Set(kinds.map((kind) => `l3.meter.${kind}`));
    const all = eventsOf("label", "label_project", "label_router", "router", "project");
    await cloud.expect("the events", all, () => new Set(reports().map(({ event }) => event)), {
      theirs: eventsOf("router", "project"),
      releases: [26],
      documented: "cannot read its counters with iptables 1.8.11",
    });
    if (cloud.runBy === "neutron" && cloud.release === 26) return finish();

    await cloud.expect("counting", true, async () => (await guest.ping(OUTSIDE)) && reports().some(({ pkts }) => pkts));
    await guest.run(`ping -c7 -i0.05 -s${56 + EXTRA} ${OUTSIDE}`);

    const summaryOf = (sent) => {
      const { event, pkts, bytes, time, first_update, last_update, ...fields } = sent.at(-1);
      const pings = sent.reduce((sum, one) => sum + (one.bytes - USUAL * one.pkts) / EXTRA, 0);
      return { ...fields, pings, isTimed: [time, first_update, last_update].every(Number.isInteger) };
    };
    const common = { publisher: "metering.n1", host: "n1", project_id: PROJECT, pings: 7, isTimed: true };
    const labelled = { ...common, label_id: label, label_name: "out", label_shared: false };
    await cloud.expect(
      "the notifications",
      {
        "l3.meter.label": { ...labelled, resource_id: `label-${label}` },
        "l3.meter.label_project": { ...labelled, resource_id: `project-${PROJECT}-label-${label}` },
        "l3.meter.label_router": { ...labelled, resource_id: `router-${router}-label-${label}` },
        "l3.meter.router": { ...common, resource_id: `router-${router}`, router_id: router },
        "l3.meter.project": { ...common, resource_id: `project-${PROJECT}` },
      },
      () =>
        Object.fromEntries(
          [...Map.groupBy(reports(), ({ event }) => event)].map(([name, sent]) => [name, summaryOf(sent)]),
        ),
    );
    await finish();
  },
};

export const scenarios = [granular];
