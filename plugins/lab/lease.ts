import { writeFileSync } from "node:fs";
import { anyAddress, lines, NucleonError, parseIp, parsePrefixed, type Route } from "nucleon/internal";
import type { Lab } from "./lab.ts";
import type { Started } from "./lab-folder.ts";
import { GUEST_DEVICE } from "./machine.ts";
import { inside } from "./sandbox.ts";

export interface Lease {
  address: string;
  prefix: number;
  gateway: string | null;
  dns: string[];
  routes: Route[];
  mtu: number | null;
  /** All that the server sent, under busybox's names. */
  options: Record<string, string>;
}

/** The udhcpc script. It prints the lease from its environment, and changes nothing. */
const REPORTER = "/run/lab/report-lease";
const REPORTER_TEXT = '#!/bin/sh\nif [ "$1" = bound ]; then exec env; fi\n';
const WANTED = ["mtu", "staticroutes", "search", "tftp", "bootfile"];

export function parseLease(environment: string): Lease | undefined {
  const options = Object.fromEntries(
    lines(environment).flatMap((line) => {
      const [, name, value] = /^([a-z][a-z0-9_]*)=(.*)$/.exec(line) ?? [];
      return name ? [[name, value?.trim() ?? ""]] : [];
    }),
  );
  const addressesIn = (text = ""): string[] => text.split(" ").flatMap((word) => parseIp(word) ?? []);
  const [address] = addressesIn(options.ip);
  if (!address) return undefined;
  const routes = [...(options.staticroutes ?? "").matchAll(/(\S+) (\S+)/g)].flatMap(([, to = "", via = ""]) => {
    const [destination, nexthop] = [parsePrefixed(to), parseIp(via)];
    return destination && nexthop ? [{ destination, nexthop }] : [];
  });
  return {
    address,
    prefix: Number(options.mask ?? 32),
    gateway: addressesIn(options.router)[0] ?? null,
    dns: addressesIn(options.dns),
    routes,
    mtu: Number(options.mtu) || null,
    options,
  };
}

function commandsFor({ address, prefix, gateway, routes, mtu }: Lease): string[] {
  const device = `dev ${GUEST_DEVICE}`;
  // RFC 3442: with classless routes, the router option is ignored.
  const all = routes.length > 0 || !gateway ? routes : [{ destination: anyAddress(4), nexthop: gateway }];
  return [
    ...(mtu ? [`link set ${device} mtu ${mtu}`] : []),
    `address replace ${address}/${prefix} ${device}`,
    ...all.map(
      ({ destination, nexthop }) =>
        `route replace ${destination} ${device}${nexthop === "0.0.0.0" ? "" : ` via ${nexthop} onlink`}`,
    ),
  ];
}

/** Asks for a lease as a booting guest would, and configures the guest with it. */
export async function takeLease(lab: Lab, guest: Started, seconds: number): Promise<Lease> {
  lab.exec.require(["busybox"]);
  writeFileSync(`/proc/${guest.pid}/root${REPORTER}`, REPORTER_TEXT, { mode: 0o755 });
  const client = ["busybox", "udhcpc", "-i", GUEST_DEVICE, "-s", REPORTER, "-f", "-q", "-n"];
  const retries = ["-T", "1", "-t", String(seconds)];
  const wanted = WANTED.flatMap((option) => ["-O", option]);
  const argv = ["env", "-i", "PATH=/usr/bin:/bin:/usr/sbin:/sbin", ...client, ...retries, ...wanted];
  const { stdout, stderr } = await lab.exec.run(inside(guest, argv), {
    mayFail: true,
    deadlineMs: (seconds + 60) * 1000,
  });
  const lease = parseLease(stdout);
  if (!lease)
    throw new NucleonError(
      "peer-failed",
      `${guest.name} got no lease within ${seconds} s (${lines(stderr).at(-1)})`,
      "Apply the cloud file on the guest's node and on a node with the dhcp role.",
    );
  await lab.exec.run(inside(guest, ["ip", "-4", "address", "flush", "dev", GUEST_DEVICE]));
  await lab.ip(guest, commandsFor(lease));
  return lease;
}
