// Adds the trunks whose parent is wired here, each with the subports that are. The VLAN of any other passes nothing.
import { type Draft, forEach } from "./draft.ts";
import { pluggedPort } from "./plugged.ts";
import { fault, resourceRow } from "./rows.ts";

const isWired = (draft: Draft, { port_id: id }: { port_id: string }): boolean =>
  Boolean(pluggedPort(draft, id) && draft.resource("ports", id));

export const trunkRows = forEach(
  (draft) => draft.all("trunk").map(({ id }) => id),
  function* (draft, id) {
    const known = draft.about("trunk", id)[0]?.known;
    if (!known || !isWired(draft, known.trunk)) return;
    yield resourceRow("trunks", known.trunk);
    if (!known.isComplete) yield* fault("trunks", id, "a subport is left out, as it has no VLAN from 1 to 4094");
    for (const subPort of known.subPorts) if (isWired(draft, subPort)) yield resourceRow("sub_ports", subPort);
  },
);
