import { type Benchmark, median, timeOn, withLab } from "./measure.ts";

const RULES = 10_000;
const RUNS = 5;

/** Rules as people write them, so that iptables normalizes every one. */
function dumpWith(changedPort: number): string {
  const rules = Array.from({ length: RULES }, (_, n) => {
    const port = n === RULES / 2 ? changedPort : 1024 + n;
    return `-A INPUT -s 10.${n >> 8}.${n & 255}.1 -p tcp --dport ${port} -j ACCEPT`;
  });
  return ["*filter", ":INPUT ACCEPT [0:0]", ...rules, "COMMIT", ""].join("\n");
}

export default (() =>
  withLab(undefined, {}, async (lab) => {
    const [first, second] = [lab.file("first.v4", dumpWith(80)), lab.file("second.v4", dumpWith(443))];
    /** The time of the last file's command, on a host that has had the files before it. */
    const timeOf = (command: string[], ...files: string[]) =>
      median(RUNS, async () => {
        const host = lab.on("outside");
        await host.reboot();
        await host.sh("rm -f /var/lib/nucleon/*");
        let time = 0;
        for (const file of files) time = await timeOn(host, [...command, file]);
        return time;
      });
    const row = async (work: string, ...files: string[]) => ({
      work,
      ours: await timeOf(["nucleon", "iptables", "apply"], ...files),
      baseline: { name: "`iptables-restore`", value: await timeOf(["iptables-restore"], ...files) },
      target: { ratio: 2 },
    });
    return [
      await row("`iptables apply`: 10,000 rules", first),
      await row("The same, with one rule changed", first, second),
    ];
  })) satisfies Benchmark;
