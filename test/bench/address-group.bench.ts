import { ADDRESS_LIMITS } from "../../plugins/firewall/index.ts";
import { exampleCloud, type Machine } from "../e2e/support/lab.ts";
import { type Benchmark, counted, type Row, upTo, withLab } from "./measure.ts";

/** No two of the addresses are neighbours, so none can be joined into a prefix. */
function cloudOf(size: number, isUsed: boolean) {
  const cloud = exampleCloud();
  const addresses = upTo(size).map((n) => `172.16.${n >> 7}.${(n & 127) * 2}/32`);
  cloud.address_groups = [{ name: "many", addresses }];
  cloud.security_groups = [
    { name: "many", security_group_rules: [{ direction: "ingress", remote_address_group_id: "many" }] },
    { name: "none" },
  ];
  cloud.ports[0].security_groups = [isUsed ? "many" : "none"];
  return cloud;
}

/** In milliseconds, of all the switch's threads. */
const switchCpu = async (node: Machine): Promise<number> =>
  Number(
    await node.sh(
      "awk '{ sum += $1 } END { print sum / 1e6 }' /proc/$(cat /run/openvswitch/ovs-vswitchd.pid)/task/*/schedstat",
    ),
  );

export default (() =>
  withLab(exampleCloud(), { static: true }, async (lab) => {
    const n1 = lab.on("n1");
    const cost = async (size: number, isUsed: boolean): Promise<number> => {
      const before = await switchCpu(n1);
      await n1.nucleon(["apply", lab.file("cloud.yaml", cloudOf(size, isUsed))]);
      return (await switchCpu(n1)) - before;
    };
    const rows: Row[] = [];
    for (const size of [8000, ADDRESS_LIMITS.group]) {
      await cost(size, false);
      const adding = await cost(size, true);
      rows.push({
        work: `The switch's CPU time when an address group of ${counted(size)} comes off a port`,
        ours: await cost(size, false),
        baseline: { name: "putting it on", value: adding },
        target: { ratio: 3 },
      });
    }
    return rows;
  })) satisfies Benchmark;
