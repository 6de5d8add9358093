// Options of Neutron's agents that a site may have changed from their defaults.
import { afterAll, beforeAll, expect, test } from "vitest";
import { EXAMPLE, Lab, type Machine, waitFor } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;

const applyWith = (ini: string) => n1.nucleon(["apply", EXAMPLE, "--config-file", lab.file("agent.ini", ini)]);

beforeAll(async () => {
  lab = await Lab.up(EXAMPLE, { apply: true, static: true });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

test("bridge_mac_table_size is what each bridge learns at most", async () => {
  const sizes = () => n1.sh("for b in br-int br-ex; do ovs-appctl fdb/stats-show $b | grep -o '/[0-9]*$'; done");
  expect(await sizes()).toBe("/50000\n/50000");
  await applyWith("[ovs]\nbridge_mac_table_size = 70000\n");
  expect(await sizes()).toBe("/70000\n/70000");
});

test("without use_random_fully, SNAT keeps a guest's source port", async () => {
  const echo = "SYSTEM:echo $SOCAT_PEERPORT";
  await lab.on("outside").spawn(["socat", "-dd", "TCP-LISTEN:80,fork", echo]).waitForOutput("listening on");
  const seen = (ports: string[]) =>
    Promise.all(ports.map((port) => lab.on("db1").run(`socat -u TCP:203.0.113.1:80,sourceport=${port} -`)));
  expect(await seen(["40001", "40002"])).not.toEqual(["40001", "40002"]);
  await applyWith("[agent]\nuse_random_fully = False\n");
  expect(await seen(["40003", "40004"])).toEqual(["40003", "40004"]);
});

test.each(["standard", "vpc"])(
  "dscp and dscp_inherit mark the tunnels' packets in the %s pipeline",
  async (pipeline) => {
    /** The outer ToS of a ping whose own is 0x28. */
    async function outerTos(ini: string): Promise<string | undefined> {
      await applyWith(`[agent]\npipeline = ${pipeline}\n${ini}`);
      const isPing = "udp port 4789 and udp[28:2] = 0x0800 and udp[31] = 0x28";
      const capture = lab.on("n2").spawn(`tcpdump -vlni eth-ul -Q in --immediate-mode ${isPing}`);
      await capture.waitForOutput("listening on");
      return waitFor(async () => {
        await lab.on("web1").try("ping -c 1 -W 1 -Q 0x28 10.0.1.11");
        return /tos (\w+)/.exec(capture.stdout)?.[1];
      }, "a ping in the tunnel");
    }
    expect(await outerTos("dscp = 46\n")).toBe("0xb8");
    expect(await outerTos("dscp = 46\ndscp_inherit = true\n")).toBe("0x28");
    expect(await outerTos("")).toBe("0x0");
  },
);

test("dnsmasq keeps its files in dhcp_confs, and logs to dnsmasq_base_log_dir", async () => {
  await applyWith("[DEFAULT]\ndhcp_confs = /run/dhcp files\ndnsmasq_base_log_dir = /run/log/dnsmasq\n");
  const { id } = (await n1.nucleon("net show web")).network;
  await lab.lease("web1");
  expect(await n1.run(["cat", `/run/dhcp files/${id}/leases`])).toContain("10.0.1.10");
  expect(await n1.run("pgrep -cx dnsmasq")).toBe("2");
  await waitFor(() => n1.run(`grep DHCPACK.*10.0.1.10 /run/log/dnsmasq/${id}/dhcp_dns_log`), "the log");
});

test("an option that asks for what is not done is named with its line, and a harmless one is not", async () => {
  const { warnings } = await applyWith(
    "[DEFAULT]\nresync_interval = 30\ncleanup_on_shutdown = true\ndriver = iptables\n",
  );
  expect(warnings).toEqual([
    expect.stringMatching(/agent\.ini:3.*asks for removing the routers when the daemon stops/),
  ]);
});
