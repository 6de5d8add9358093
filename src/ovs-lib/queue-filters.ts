// The userspace datapath sends by a packet socket, which ignores `set_queue`. So tc filters sort a NIC's frames into the
// classes that OVS makes for the queues.
import type { Exec } from "../exec/exec.ts";
import { asFile } from "../util/text.ts";
import type { QueueObject } from "./objects.ts";

/**
 * All of the datapath's ports share that socket, whose buffer holds about 90 full frames. A longer queue would fill it,
 * and so drop the frames of every other.
 */
const QUEUE_PACKETS = 16;

const hex = (value: number, digits = 1): string => value.toString(16).padStart(digits, "0");
const classOf = (queue: number): string => `1:${hex(queue + 1)}`;

type Key = readonly [value: string, mask: string, offset: number];

/** A source MAC on a VLAN. Offsets count back from the network header, which follows a tag. */
function keysOf(mac: string, vlan: number | null): Key[] {
  const digits = mac.replaceAll(":", "");
  const [high, low] = [digits.slice(0, 8), digits.slice(8)];
  if (vlan === null)
    return [
      [high, "ffffffff", -8],
      [`${low}0000`, "ffff0000", -4],
    ];
  return [
    [high, "ffffffff", -12],
    [`${low}8100`, "ffffffff", -8],
    [`${hex(vlan, 4)}0000`, "0fff0000", -4],
  ];
}

const filterOf = (target: string, keys: readonly Key[]): string =>
  `${keys.map(([value, mask, offset]) => `match u32 0x${value} 0x${mask} at ${offset}`).join(" ")} flowid ${target}`;

/** The filters that these queues need, sorted, as `tc filter add` takes them. */
export const filtersFor = (queues: readonly QueueObject[]): string[] =>
  queues.flatMap(({ id, macs, vlan }) => macs.map((mac) => filterOf(classOf(id), keysOf(mac, vlan)))).sort();

/** A NIC's filters in the same form. A NIC that is not there has none. */
export async function readFilters(exec: Exec, nic: string): Promise<string[]> {
  const { stdout } = await exec.run(["tc", "filter", "show", "dev", nic, "parent", "1:"], { mayFail: true });
  return stdout
    .split(/^filter /m)
    .flatMap((entry) => {
      const target = /flowid (\S+)/.exec(entry)?.[1];
      const keys = [...entry.matchAll(/match (\w+)\/(\w+) at (-?\d+)/g)];
      return target
        ? filterOf(
            target,
            keys.map(([, value = "", mask = "", offset]) => [value, mask, Number(offset)]),
          )
        : [];
    })
    .sort();
}

/** It comes before a change of the queues, since the kernel keeps a class that a filter names. */
export async function clearFilters(exec: Exec, nic: string): Promise<void> {
  await exec.run(["tc", "filter", "del", "dev", nic, "parent", "1:", "prio", "1"], { mayFail: true });
}

export async function addFilters(exec: Exec, nic: string, queues: readonly QueueObject[]): Promise<void> {
  const lines = [
    ...[0, ...queues.map(({ id }) => id)].map(
      (id) => `qdisc replace dev ${nic} parent ${classOf(id)} pfifo limit ${QUEUE_PACKETS}`,
    ),
    ...filtersFor(queues).map((filter) => `filter add dev ${nic} parent 1: prio 1 protocol all u32 ${filter}`),
  ];
  await exec.run(["tc", "-batch", "-"], { input: asFile(lines) });
}
