import type { Facts } from "../engine/facts.ts";
import type { HostView } from "../engine/host-view.ts";
import { type VifObject, vifNames } from "../vif-lib/objects.ts";

/**
 * The first workload that has come or gone since the facts were read. OVSDB does not tell: the switch keeps the
 * port of a veth that went with its namespace.
 */
export async function changedVif(
  host: HostView,
  vifs: readonly VifObject[],
  facts: Facts,
): Promise<VifObject | undefined> {
  if (vifs.length === 0 || host.exec.remote) return undefined;
  const { links } = await host.ip.read(undefined, "addresses");
  for (const vif of vifs) {
    const { workload, portId } = vif;
    const { tap } = vifNames(portId);
    if (links.has(tap) !== facts.host.links.has(tap)) return vif;
    const isAwaited = !links.has(tap) && workload.type === "netns" && !facts.namespaces.get(workload.netns);
    if (isAwaited && (await host.ip.inodeOf(workload.netns))) return vif;
  }
  return undefined;
}
