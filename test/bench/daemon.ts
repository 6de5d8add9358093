import type { Background, Machine } from "../e2e/support/lab.ts";
import { median, milliseconds, timeOn } from "./measure.ts";

export async function watching<T>(node: Machine, path: string, use: (daemon: Background) => Promise<T>): Promise<T> {
  const daemon = node.spawn(["nucleon", "apply", path, "--watch", "--json"]);
  await daemon.waitForOutput('"ready"');
  return use(daemon).finally(() => daemon.stop());
}

/** From the start of `act`, on a node at rest, until the daemon says that it has converged and read that back. */
export async function reaction(daemon: Background, act: () => unknown): Promise<number> {
  await Bun.sleep(1000);
  const passes = () => daemon.stdout.split('"event":"converged"').length;
  const before = passes();
  return milliseconds(async () => {
    await act();
    while (passes() === before && daemon.running) await Bun.sleep(2);
    if (!daemon.running) throw new Error(`the daemon ended: ${daemon.stdout}${daemon.stderr}`);
  });
}

/** A port gets its tag after its flows, so it carries traffic once the switch has taken up that transaction. */
const PLUG_AND_WAIT = `
  ovs-vsctl --no-wait add-port br-int "$1" -- set Interface "$1" external_ids:iface-id="$1"
  tagged=$(ovs-vsctl --timeout=60 wait-until Port "$1" 'tag>0' 'tag<4095' -- get Open_vSwitch . next_cfg)
  ovs-vsctl --timeout=60 wait-until Open_vSwitch . "cur_cfg>=$tagged"`;

/** The node must have the ports vm0 to vm4, and a daemon. The time includes the `ovs-vsctl` that plugs one. */
export const guestWiredIn = (node: Machine): Promise<number> =>
  median(5, async (run) => {
    await node.run(`ip link add vm${run} up type veth peer name in${run}`);
    await Bun.sleep(1500);
    return timeOn(node, ["sh", "-ec", PLUG_AND_WAIT, "plug", `vm${run}`]);
  });

/** From the moment that a restarted ovs-vswitchd is ready until the router's ping is answered. */
export async function afterRestart(node: Machine, router: string, ip: string): Promise<number> {
  const { id } = (await node.nucleon(["l3", "router", "show", router])).router;
  return backAfterRestart(node, `nsenter --net=/run/netns/qrouter-${id} ping -n -c1 -i0.01 -w60 ${ip}`.split(" "));
}

/** The same, until `probe` ends. */
export function backAfterRestart(node: Machine, probe: readonly string[]): Promise<number> {
  return median(3, async () => {
    await Bun.sleep(4000);
    await timeOn(node, probe);
    await node.run("ovs-appctl exit");
    await node.sh("while pgrep -x ovs-vswitchd; do sleep 0.05; done");
    const script =
      'ovs-vswitchd --pidfile --detach -vconsole:off -vsyslog:off; start=$EPOCHREALTIME; "$@" >&2; echo $start $EPOCHREALTIME';
    const [start, end] = (await node.run(["bash", "--norc", "-ec", script, "time", ...probe])).split(" ").map(Number);
    return (end - start) * 1000;
  });
}
