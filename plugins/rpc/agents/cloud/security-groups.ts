// The groups of this node's ports, with the addresses behind the groups that their rules name. A group may have tens of
// thousands of those, so each step that lies between them and a port's change is memoized by itself.
import { addressOf, derived, hostCidr, indexBy, unique } from "nucleon/internal";
import type { MemberPair } from "../../../firewall/index.ts";
import type { KnownGroup, Member } from "../../wire/groups.ts";
import { type Draft, forEach } from "./draft.ts";
import { type Row, type RowOf, reportTo, resourceRow, warning } from "./rows.ts";
import { screenAddresses } from "./screening.ts";

const isWidePair = (member: Member): member is Required<Member> =>
  member.mac !== undefined && member.cidr !== hostCidr(addressOf(member.cidr));

const addressesOf = (members: readonly Member[]): string[] =>
  unique(members.flatMap((member) => (isWidePair(member) ? [] : member.cidr))).sort();

function widePairsOf(members: readonly Member[]): MemberPair[] | undefined {
  const pairs = [...indexBy(members.filter(isWidePair), ({ cidr, mac }) => `${cidr} ${mac}`)];
  if (pairs.length === 0) return undefined;
  return pairs
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { cidr, mac }]) => ({ ip_address: cidr, mac_address: mac }));
}

const named = (id: string) => ({ id, name: "", source: "server" as const });

const byGroup = ({ from, known }: RowOf<"port">): string[] => (from === "plugged" && known.port.security_groups) || [];
const byRemote = ({ known }: RowOf<"group">): string[] => [...known.remotes.keys()];

const knownGroup = (draft: Draft, id: string): KnownGroup | undefined => draft.about("group", id)[0]?.known;

/** Whether a port here is in the group. */
const isUsed = derived((draft: Draft, id: string) => draft.where("port", byGroup, id).length > 0);

/** A group without rules takes after the other groups of its ports, since a port cannot mix the two kinds. */
const isStateful = derived((draft: Draft, id: string): boolean => {
  if (!draft.settings.enforceStateless || knownGroup(draft, id)?.stateful) return true;
  const together = unique(draft.where("port", byGroup, id).flatMap(byGroup));
  return !together.some((other) => knownGroup(draft, other)?.stateful === false);
});

/** The members of a group or an address group, as each group that names it was told. */
const memberLists = derived((draft: Draft, id: string): Member[][] =>
  draft
    .where("group", byRemote, id)
    .filter((group) => isUsed(draft, group.id))
    .map(({ known }) => known.remotes.get(id) ?? []),
);

const securityGroupRow = derived((draft: Draft, id: string): Row => {
  const members = memberLists(draft, id).flat();
  const fields = {
    stateful: isStateful(draft, id),
    member_addresses: addressesOf(members),
    member_pairs: widePairsOf(members),
  };
  return resourceRow("security_groups", { ...named(id), ...fields });
});

const addressGroupRows = derived((draft: Draft, id: string): Row[] => {
  const rows: Row[] = [];
  const addresses = screenAddresses(addressesOf(memberLists(draft, id).flat()), reportTo(rows, "address_groups", id));
  return [resourceRow("address_groups", { ...named(id), addresses }), ...rows];
});

const groupIds = derived((draft: Draft) => [
  ...draft.all("group").map(({ id }) => id),
  ...unique(draft.all("missingGroup").map(({ id }) => id)),
]);

export const securityGroupRows = forEach(groupIds, function* (draft, id) {
  if (!isUsed(draft, id)) return;
  const { rules = [], isComplete = true } = knownGroup(draft, id) ?? {};
  if (!isComplete) yield warning(`security_group ${id}: a rule or a member cannot be read, and allows nothing here`);
  for (const group of unique([id, ...rules.flatMap((rule) => rule.remote_group_id ?? [])]))
    yield securityGroupRow(draft, group);
  for (const group of unique(rules.flatMap((rule) => rule.remote_address_group_id ?? [])))
    yield* addressGroupRows(draft, group);
  for (const rule of rules) yield resourceRow("security_group_rules", rule);
});
