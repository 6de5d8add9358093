import { addressOf, contains, familyOf, ipToBytes } from "../addresses/ip.ts";
import { macToBytes } from "../addresses/mac.ts";
import { change, type PlanContext, type Step } from "../engine/plan.ts";
import type { Exec } from "../exec/exec.ts";
import { insideNamespace } from "../exec/setns.ts";
import { sendDatagram } from "../ip-lib/device-calls.ts";
import { idIn } from "../ip-lib/plan-contents.ts";
import { readIfPresent } from "../util/files.ts";
import { lines } from "../util/text.ts";
import type { LeasesObject } from "./objects.ts";
import { eventually } from "./processes.ts";

export interface Lease {
  /** Seconds since 1970; 0 for never. */
  expires: number;
  /** For IPv6, the identity association's number. */
  mac: string;
  ip: string;
  hostname?: string;
  clientId?: string;
}

/** dnsmasq's lease file. */
export const readLeases = (file: string): Lease[] =>
  lines(readIfPresent(file) ?? "").flatMap((line) => {
    const [expires, mac, ip, hostname, clientId] = line.split(" ").map((word) => (word === "*" ? undefined : word));
    return mac && ip ? [{ expires: Number(expires), mac, ip, hostname, clientId }] : [];
  });

/** The DHCPRELEASE that the client would have sent (RFC 2131). */
function releaseMessage({ ip, mac, clientId }: Lease, server: string): Buffer {
  const message = Buffer.alloc(548);
  const client = clientId ? macToBytes(clientId) : [];
  message.set([1, 1, 6]);
  message.set(ipToBytes(ip), 12);
  message.set(macToBytes(mac), 28);
  message.set(
    [99, 130, 83, 99, 53, 1, 7, 54, 4, ...ipToBytes(server), ...(clientId ? [61, client.length, ...client] : []), 255],
    236,
  );
  return message;
}

async function release(exec: Exec, { netns, device }: LeasesObject, lease: Lease, server: string): Promise<void> {
  if (exec.direct) insideNamespace(netns, () => sendDatagram(device, server, 67, releaseMessage(lease, server)));
  else
    await exec.run(["dhcp_release", device, lease.ip, lease.mac, ...(lease.clientId ? [lease.clientId] : [])], {
      netns,
    });
}

function strayLeases({ file, allowed, servers }: LeasesObject): { lease: Lease; server: string }[] {
  return readLeases(file).flatMap((lease) => {
    const server = servers.find((cidr) => contains(cidr, lease.ip));
    return server && familyOf(lease.ip) === 4 && allowed[lease.ip] !== lease.mac
      ? [{ lease, server: addressOf(server) }]
      : [];
  });
}

/** dnsmasq refuses an address to its new holder while the old one's lease runs. */
export async function planLeases({ host: { exec }, desired, scope }: PlanContext): Promise<Step[]> {
  return desired.all("leases").flatMap((object): Step[] => {
    const strays = scope.namespaces.has(object.netns ?? "") ? strayLeases(object) : [];
    if (strays.length === 0) return [];
    return [
      {
        phase: "notify",
        netns: object.netns,
        changes: strays.map(({ lease }) => change("lease", idIn(object.netns, lease.ip), lease.mac)),
        needs: exec.direct ? [] : ["dhcp_release"],
        run: async () => {
          for (const [index, { lease, server }] of strays.entries()) {
            await release(exec, object, lease, server);
            // The server's socket holds only so many.
            if (index % 32 === 31) await Bun.sleep(20);
          }
          await eventually(() => strayLeases(object).length === 0, 2000);
        },
      },
    ];
  });
}
