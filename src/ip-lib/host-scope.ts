// Which of the host's own links and sysctls a plan compares.
import { objectsAt, recordIndex } from "../engine/compared.ts";
import { objectIndex } from "../engine/objects.ts";
import type { PlanContext } from "../engine/plan.ts";
import type { LinkObject, SysctlObject } from "./objects.ts";

/** The device in a key such as `net/ipv6/conf/DEVICE/disable_ipv6`. */
export const deviceOf = (key: string): string => key.split("/")[3] ?? "";

export const HOST_LINKS = recordIndex("link", ({ netns, name }) => (netns === undefined ? name : undefined));
const HOST_SYSCTLS = objectIndex("sysctl", ({ netns, key }) => (netns === undefined ? deviceOf(key) : []));

export interface Settings {
  links: readonly LinkObject[];
  sysctls: readonly SysctlObject[];
}

const onHost = <T extends { netns?: string }>(objects: readonly T[]): T[] =>
  objects.filter(({ netns }) => netns === undefined);

const peersOnHost = (links: readonly LinkObject[]): string[] =>
  onHost(links.flatMap(({ peer }) => peer ?? [])).map(({ name }) => name);

/** With a delta, those of the devices that it names, that have changed, or whose veths lead to a namespace in scope. */
export function hostSettingsToCompare(context: PlanContext): Settings {
  const { desired, delta, facts, scope } = context;
  if (!delta) return { links: desired.inside(undefined, "link"), sysctls: desired.inside(undefined, "sysctl") };
  const named = [
    ...onHost(delta.changed("link")).map(({ name }) => name),
    ...onHost(delta.changed("sysctl")).map(({ key }) => deviceOf(key)),
    ...delta.hostChanges(facts).links,
    ...[...scope.namespaces].flatMap((netns) => peersOnHost(desired.inside(netns, "link"))),
  ];
  const devices = new Set([...named, ...peersOnHost(objectsAt(context, HOST_LINKS, named))]);
  return { links: objectsAt(context, HOST_LINKS, devices), sysctls: objectsAt(context, HOST_SYSCTLS, devices) };
}
