import { BINARY } from "../e2e/support/lab.ts";
import { type Benchmark, median, timeOn, upTo, withLab } from "./measure.ts";

/** 200 hosts, and 100 networks of 200 ports. Every host has one port on each network, so n1 has a flow for each port. */
export const largeCloud = () => ({
  config: { agent: { tunnel_types: "vxlan", l2_population: true } },
  hosts: upTo(200).map((i) => ({
    name: `n${i + 1}`,
    local_ip: `198.51.100.${i + 11}`,
    roles: i === 1 ? ["dhcp"] : [],
  })),
  networks: upTo(100).map((i) => ({ name: `net${i}`, "provider:segmentation_id": i + 1 })),
  subnets: upTo(100).map((i) => ({ network_id: `net${i}`, cidr: `10.0.${i}.0/24` })),
  ports: upTo(20_000).map((i) => ({
    name: `vm${i}`,
    network_id: `net${Math.floor(i / 200)}`,
    mac_address: `fa:16:3e:00:${(0x10000 + i).toString(16).replace(/.(..)(..)/, "$1:$2")}`,
    fixed_ips: [{ ip_address: `10.0.${Math.floor(i / 200)}.${10 + (i % 200)}` }],
    "binding:host_id": `n${(i % 200) + 1}`,
  })),
});

export default (async () =>
  withLab(undefined, {}, async (lab) => {
    const n1 = lab.on("n1");
    const guests = upTo(100).map((i) => `vm${i * 200}`);
    await n1.run("ip -batch -", {
      input: guests.map((name) => `link add ${name} up type veth peer name in-${name}\n`).join(""),
    });
    await n1.run(
      `ovs-vsctl ${guests.map((name) => `-- add-port br-int ${name} -- set Interface ${name} external_ids:iface-id=${name}`).join(" ")}`,
    );
    const path = lab.file("large.yaml", largeCloud());
    const ours = await median(3, async () => {
      await n1.nucleon("teardown --yes");
      return timeOn(n1, ["nucleon", "apply", path]);
    });
    // The kernel reports the largest of a process and its descendants.
    const again = Bun.spawnSync([BINARY, "lab", "exec", "--lab", lab.name, "n1", "nucleon", "apply", path]);
    await n1.nucleon("teardown --yes");
    const first = Bun.spawnSync([BINARY, "lab", "exec", "--lab", lab.name, "n1", "nucleon", "apply", path]);
    if (!first.success || !again.success) throw new Error(`apply failed: ${first.stderr}${again.stderr}`);
    const megabytes = Math.max(first.resourceUsage.maxRSS, again.resourceUsage.maxRSS) / 1e6;
    return [
      { work: "A cloud file of 200 hosts and 20,000 ports, 100 of them here", ours, target: { value: 2000 } },
      { work: "Its peak memory, cold or again", ours: megabytes, unit: "MB", target: { value: 400 } },
    ];
  })) satisfies Benchmark;
