// Edits that open a port by what they leave out, or by what they say somewhere else.
import {
  type CloudIndex,
  type DraftOf,
  type Drafts,
  deriveId,
  type Entry,
  type Fields,
  isGuestPort,
  labelOf,
  listSome,
  nameOf,
  outOfPlace,
  type Port,
  type Risk,
  same,
} from "nucleon/internal";

const CURES = {
  "would lose its security groups and be unfiltered":
    'Give each port its security_groups; "security_groups: []" lets nothing new in or out.',
  'would leave its security groups for the group "default"': "Give each port its security_groups.",
  "would lose port security through its network or its device_owner": "Give each port its own port_security_enabled.",
};

const idOf = ({ draft }: Entry<"ports">): string => draft.id ?? deriveId("ports", draft.name);

function openingOf(old: Port, port: Port, draft: DraftOf<"ports">): keyof typeof CURES | undefined {
  if (!old.port_security_enabled) return undefined;
  if (old.security_groups && !draft.security_groups && !same(old.security_groups, port.security_groups))
    return port.security_groups
      ? 'would leave its security groups for the group "default"'
      : "would lose its security groups and be unfiltered";
  if (!port.port_security_enabled && draft.port_security_enabled === undefined)
    return "would lose port security through its network or its device_owner";
  return undefined;
}

/** Joining a group shuts out whatever its rules do not name, and the edit need not mention the port at all. */
export function newMembersOfDefault(before: CloudIndex, after: CloudIndex, { ports: entries }: Drafts): string[] {
  const isOpen = (id: string): boolean => {
    const old = before.lookup("ports", id);
    return old?.port_security_enabled === true && !old.security_groups;
  };
  const joined = outOfPlace(after.cloud.ports, before.cloud.ports).filter(
    (port) => port.security_groups && isOpen(port.id),
  );
  const keyless = new Set(joined.length > 0 ? entries.filter(({ draft }) => !draft.security_groups).map(idOf) : []);
  const names = joined.filter(({ id }) => keyless.has(id)).map(nameOf);
  return names.length > 0
    ? [`these ports name no security group, and now join the group "default": ${listSome(names)}`]
    : [];
}

/** A command's new group has no rules yet, so the ports that join `default` by themselves would be shut. */
export function shutByNewDefault({ name, id }: Fields, { cloud }: CloudIndex): Risk[] {
  if (name !== "default" && id !== "default") return [];
  const open = cloud.ports.filter((port) => isGuestPort(port) && port.port_security_enabled && !port.security_groups);
  if (open.length === 0) return [];
  return [
    {
      message: `these ports would join the group "default", which allows nothing yet: ${listSome(open.map(nameOf))}`,
      cure: "Use another name, or write the group with its rules in the cloud file.",
    },
  ];
}

export function openings(before: CloudIndex, after: CloudIndex, { ports: entries }: Drafts): Risk[] {
  // Only a port that has changed or left can have been opened.
  if (outOfPlace(before.cloud.ports, after.cloud.ports).every((old) => after.lookup("ports", old.id) === old))
    return [];
  const found = entries.flatMap((entry) => {
    const port = after.lookup("ports", idOf(entry));
    if (!port) return [];
    // A guest that is plugged in by name stays with the name when the id changes.
    const isRenumbered = ({ id }: Port): boolean => port.name !== "" && !after.lookup("ports", id);
    const old = before.lookup("ports", port.id) ?? before.where("ports", "name", port.name).find(isRenumbered);
    const opening = old && openingOf(old, port, entry.draft);
    return opening ? { port, opening } : [];
  });
  return [...Map.groupBy(found, ({ opening }) => opening)].map(([opening, list]) => ({
    message: `${listSome(list.map(({ port }) => labelOf("ports", port)))}${list.length > 1 ? " each" : ""} ${opening}`,
    cure: CURES[opening],
  }));
}
