// What `lab cut` and `lab mend` do to the record of each cable. It touches nothing.
import { invalidInput, NucleonError, quote, unique } from "nucleon/internal";
import type { Cable, Cut, Machine } from "./machine.ts";

/** A host's cable, and what is wrong with it. */
export interface Wire {
  host: string;
  cable: Cable;
  cut: Cut;
}

const nicsOf = ({ name, cables }: Machine): string => `${name} has: ${cables.map(({ device }) => device).join(", ")}.`;

/** The wires of the NICs named, or with none all of the host's. */
function select(wires: readonly Wire[], host: Machine, nics: readonly string[]): Wire[] {
  const unknown = nics.find((nic) => !host.cables.some(({ device }) => device === nic));
  if (unknown !== undefined)
    throw new NucleonError("not-found", `${host.name} has no NIC ${quote(unknown)}`, nicsOf(host));
  return wires.filter((wire) => wire.host === host.name && (nics.length === 0 || nics.includes(wire.cable.device)));
}

/** Like the two below, it returns the wires that the command concerns, as they are to be. */
export function sever(wires: readonly Wire[], host: Machine, nics: readonly string[], link: Cut["link"]): Wire[] {
  return select(wires, host, nics).map((wire) => ({ ...wire, cut: { ...wire.cut, link } }));
}

/** A bridge has one set of isolated ports, so a second pair on a switch would be cut from the first pair too. */
function refuseSecondPair(wires: readonly Wire[], switches: readonly string[], pair: readonly string[]): void {
  const taken = wires.find(
    ({ host, cable, cut }) => cut.from && switches.includes(cable.switch) && !pair.includes(host),
  );
  if (taken)
    throw new NucleonError(
      "in-use",
      `${taken.cable.device} of ${taken.host} is already cut from ${taken.cut.from}, and a switch can keep only one pair apart`,
      `Run \`nucleon lab mend ${taken.host} ${taken.cable.device}\` first, or cut a host from all others with --silent.`,
    );
}

export function partition(wires: readonly Wire[], host: Machine, nics: readonly string[], other: Machine): Wire[] {
  if (other.name === host.name)
    throw invalidInput("--from", `${host.name} cannot be cut from itself`, "Name another host.");
  const isShared = ({ cable }: Wire): boolean => other.cables.some((one) => one.switch === cable.switch);
  const selected = select(wires, host, nics);
  const own = selected.filter(isShared);
  const stray = nics.length > 0 ? selected.find((wire) => !isShared(wire)) : undefined;
  if (stray || own.length === 0)
    throw invalidInput(
      "--from",
      `${other.name} shares no switch with ${stray ? `${stray.cable.device} of ` : ""}${host.name}`,
      `${nicsOf(host)} ${nicsOf(other)}`,
    );
  const switches = unique(own.map(({ cable }) => cable.switch));
  refuseSecondPair(wires, switches, [host.name, other.name]);
  const theirs = select(wires, other, []).filter(({ cable }) => switches.includes(cable.switch));
  return [
    ...own.map((wire) => ({ ...wire, cut: { ...wire.cut, from: other.name } })),
    ...theirs.map((wire) => ({ ...wire, cut: { ...wire.cut, from: host.name } })),
  ];
}

/** Also frees the other side of a partition, once none of the host's NICs on that switch is left in it. */
export function mend(wires: readonly Wire[], host: Machine, nics: readonly string[]): Wire[] {
  const own = select(wires, host, nics);
  const stillApart = select(wires, host, []).filter((wire) => wire.cut.from && !own.includes(wire));
  const freed = wires.filter(
    ({ cable, cut }) => cut.from === host.name && !stillApart.some((wire) => wire.cable.switch === cable.switch),
  );
  return [
    ...own.map((wire) => ({ ...wire, cut: {} })),
    ...freed.map((wire) => ({ ...wire, cut: { link: wire.cut.link } })),
  ];
}
