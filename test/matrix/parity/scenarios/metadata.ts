// Who a guest is to Nova, and how often it may ask.
import { join } from "node:path";
import { type Machine, ROOT } from "../../../e2e/support/lab.ts";
import { Neutron } from "../../../e2e/support/neutron.ts";
import type { ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const METADATA = "169.254.169.254";
const CURL = ["curl", "-s", "--noproxy", "*"];
/** Other scenarios get this limit too, so it leaves room for theirs. */
const LIMIT = 30;

async function instanceOf(guest: Machine, ...flags: string[]): Promise<string | undefined> {
  const { stdout } = await guest.try([...CURL, "-m20", ...flags, `http://${METADATA}/latest`]);
  return /"x-instance-id":"([^"]*)"/.exec(stdout)?.[1];
}

async function addNetwork(cloud: ParityCloud, name: string, prefix: string, isRouted: boolean): Promise<void> {
  await cloud.network(name, `${prefix}.0/24`, {}, { enable_dhcp: !isRouted });
  if (isRouted) await cloud.addRouter(`${name}-router`, [`${name}-v4`], { external_gateway_info: undefined });
}

const borrowing = (proxy: "router" | "DHCP server", network: string, prefix: string): Scenario => ({
  name: `a guest without port security asks its ${proxy} for metadata in its own name alone`,
  agents: () => ({ dhcp: { DEFAULT: { enable_isolated_metadata: true } } }),
  async run(cloud) {
    await addNetwork(cloud, network, prefix, proxy === "router");
    const [thief, victim, borrowed] = [`${network}-a`, `${network}-b`, `${prefix}.22`];
    await cloud.addPort(victim, { node: "", network, ip: borrowed });
    const fields = { port_security_enabled: false, security_groups: [] };
    const guest = await cloud.addGuest(thief, { node: "n2", network, ip: `${prefix}.21`, fields });
    await guest.run(`ip address add ${borrowed}/24 dev eth0`);
    if (proxy !== "router") await guest.run(`ip route add ${METADATA} dev eth0`);

    await cloud.expect("its own name", `vm-${thief}`, () => instanceOf(guest));
    const claimed = await instanceOf(guest, "-H", `X-Forwarded-For: ${borrowed}`, "-H", `X-Instance-ID: vm-${victim}`);
    await cloud.expect("a neighbour's name by a header", false, () => claimed === `vm-${victim}`);
    await cloud.expect(
      "a neighbour's address",
      undefined,
      () => instanceOf(guest, "--interface", borrowed, "--connect-timeout", "3"),
      { theirs: `vm-${victim}`, documented: "on a node of Neutron's Open vSwitch agent" },
    );
  },
});

const limits = {
  metadata_rate_limiting: {
    rate_limit_enabled: true,
    base_window_duration: 3600,
    base_query_rate_limit: LIMIT,
    burst_query_rate_limit: 1000,
  },
};

const rateLimit: Scenario = {
  name: "a guest that asks for metadata too often gets 429, and its neighbour does not",
  agents: () => ({ l3: limits, dhcp: limits }),
  /** The stand-in for Nova serves every scenario. */
  async prepare(lab) {
    const argv = [process.execPath, join(ROOT, "test/e2e/services/nova.ts"), Neutron.METADATA_SECRET];
    await lab.on("ctl").spawn(argv).waitForOutput("listening");
  },
  async run(cloud) {
    const network = "md-rate";
    await addNetwork(cloud, network, "10.169.3", true);
    const [calm, eager] = await Promise.all(
      [21, 22].map((host) => cloud.addGuest(`${network}-${host}`, { node: "n1", network, ip: `10.169.3.${host}` })),
    );
    await cloud.expect("the proxy", `vm-${network}-21`, () => instanceOf(calm));
    await cloud.expect("the way to it", true, () => eager.ping("10.169.3.1"));
    const all = [...CURL, "-o", "/dev/null", "-w", "%{http_code} ", `http://${METADATA}/[0-${LIMIT}]`];
    const statuses = (await eager.run(all)).trim().split(" ");
    await cloud.expect("the statuses", [...Array(LIMIT).fill("200"), "429"], () => statuses, {
      theirs: Array(LIMIT + 1).fill("200"),
      releases: [21],
      documented: "Neutron 21 has no such limits",
    });
    await cloud.expect("its neighbour", `vm-${network}-21`, () => instanceOf(calm));
  },
};

export const scenarios = [
  borrowing("router", "md-routed", "10.169.1"),
  borrowing("DHCP server", "md-island", "10.169.2"),
  rateLimit,
];
