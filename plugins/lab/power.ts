import { NucleonError } from "nucleon/internal";
import { Fabric } from "./fabric.ts";
import { type Lab, portOf } from "./lab.ts";
import type { Started } from "./lab-folder.ts";
import { hasLink, settle } from "./links.ts";
import { FABRIC, GUEST_DEVICE } from "./machine.ts";
import { destroy, isAlive } from "./sandbox.ts";

const guestsOn = (lab: Lab, host: Started): Started[] =>
  lab.folder.machines().filter(({ port }) => port?.node === host.name);

const tapsOn = (lab: Lab, host: Started): string[] => guestsOn(lab, host).map((guest) => portOf(guest).tap);

/** A host that died by itself took its guests' NICs along, so it cannot be booted again. */
function refuseEnded(host: Started): void {
  if (!host.off && !isAlive(host))
    throw new NucleonError("host-failed", `${host.name} has ended`, "Run `nucleon lab down`, then `lab up`.");
}

/**
 * Ends a host unheard. It is cut off before it can notice anything, since a daemon says goodbye when it loses carrier,
 * and the kernel closes the connections of a process that is killed.
 */
async function halt(lab: Lab, host: Started): Promise<void> {
  const fabric = new Fabric(lab);
  await fabric.silence(host);
  const taps = tapsOn(lab, host).filter((tap) => hasLink(host, tap));
  await lab.moveTaps(taps, host, lab.folder.get(FABRIC));
  await fabric.disconnect(host);
  await destroy([host]);
}

/** Cuts a host's power, and parks its guests in the fabric. Returns whether it was on. */
export async function powerOff(lab: Lab, host: Started): Promise<boolean> {
  refuseEnded(host);
  if (!isAlive(host)) return false;
  // Record it first, so that either command can finish an `off` that was interrupted.
  lab.folder.save({ ...host, off: host.off ?? { taps: tapsOn(lab, host) } });
  await halt(lab, host);
  return true;
}

/** Boots a host from its disks and OVSDB, and gives it its guests back. Returns whether it was off. */
export async function powerOn(lab: Lab, host: Started): Promise<boolean> {
  refuseEnded(host);
  if (!host.off) return false;
  // An interrupted `off` or `on` leaves the host half alive.
  if (isAlive(host)) await halt(lab, host);
  const guests = guestsOn(lab, host);
  const staying = tapsOn(lab, host);
  const booted = await lab.startHost(host, guests.map(portOf));
  await lab.removePorts(
    booted,
    host.off.taps.filter((tap) => !staying.includes(tap)),
  );
  await lab.addPorts(booted, guests.map(portOf));
  const running = { ...booted, off: undefined };
  lab.folder.save(running);
  await new Fabric(lab).settle(running);
  await settle(running, staying);
  for (const guest of guests) await settle(guest, [GUEST_DEVICE]);
  return true;
}
