import { ipToBytes } from "../../../src/addresses/ip.ts";
import { Wire } from "./frames.ts";
import type { Background, Machine } from "./lab.ts";

/** Has the guest's kernel join an IPv4 group, until the result is stopped. */
export async function joinGroup(guest: Machine, group: string): Promise<Background> {
  const member = guest.spawn(["socat", "-dd", "-u", `UDP4-RECV:0,ip-add-membership=${group}:eth0`, "/dev/null"]);
  await member.waitForOutput("starting data transfer");
  return member;
}

/** The names of the guests whose NICs get a datagram for the group, whether or not they have joined it. */
export async function sendToGroup(sender: Machine, group: string, port: number, guests: Machine[]): Promise<string[]> {
  const [from, ...wires] = await Promise.all([sender, ...guests].map((guest) => Wire.of(guest)));
  const [, ...low] = ipToBytes(group);
  const dstMac = Buffer.from([1, 0, 0x5e, low[0] & 0x7f, low[1], low[2]])
    .toString("hex")
    .match(/../g)
    .join(":");
  const packet = { srcMac: from.mac, dstMac, src: sender.ip, dst: group, sourcePort: port, port };
  const reached: string[] = [];
  try {
    for (const [at, wire] of wires.entries())
      if ((await from.sendTo(wire, [packet]))[0]) reached.push(guests[at].info.name);
    return reached;
  } finally {
    for (const wire of [from, ...wires]) wire.close();
  }
}
