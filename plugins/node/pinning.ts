// Writes what was derived into a cloud file's YAML, leaving all that its author wrote as it stands.
import {
  type Cloud,
  type Collection,
  cloudFileOf,
  DeviceOwner,
  isTunnelType,
  nameOf,
  type Path,
  type Port,
  Problems,
  type Resource,
  type ResourceOf,
} from "nucleon/internal";
import { type Document, isMap } from "yaml";

type Pins = [path: Path, value: unknown][];

/** No limit on aliases here, since the file has passed it already. */
export const dataOf = (document: Document): unknown => document.toJS({ maxAliasCount: -1 });

const isUnset = (value: unknown): boolean => value === undefined || value === null || value === "";

/** Entries that name no address get theirs; a list that is missing is written whole. */
function addressPins(
  path: Path,
  written: readonly { ip_address?: string }[] | undefined,
  resolved: Port["fixed_ips"],
): Pins {
  if (written === undefined) return [[path, resolved.map(({ ip_address }) => ({ ip_address }))]];
  return written.flatMap(
    ({ ip_address }, index): Pins =>
      ip_address ? [] : [[[...path, index, "ip_address"], resolved[index]?.ip_address]],
  );
}

/** The places in the documents that lack a value, each with the value that the resolved cloud has there. */
function* missingValues(
  documents: readonly Document[],
  cloud: Cloud,
): Iterable<[document: Document, resource: Path, pins: Pins]> {
  const inputs = documents.map((document, index) => ({
    data: dataOf(document) ?? {},
    at: (path: Path) => JSON.stringify([index, ...path]),
  }));
  const { drafts } = cloudFileOf(inputs, new Problems());
  function* each<C extends Collection>(
    collection: C,
    pinsOf: (draft: (typeof drafts)[C][number]["draft"], resource: ResourceOf[C]) => Pins,
  ): Iterable<[Document, Path, Pins]> {
    // A file's resources are resolved in its order, and before any others.
    for (const [position, { draft, at }] of drafts[collection].entries()) {
      const resource = cloud[collection][position] as ResourceOf[C];
      const [index, ...path] = JSON.parse(at([])) as [number, ...Path];
      const id: Pins = isUnset(draft.id) ? [[["id"], (resource as Resource).id]] : [];
      yield [documents[index] as Document, path, [...id, ...pinsOf(draft, resource)]];
    }
  }
  const unlessSet = <T extends object>(draft: T, field: keyof T & string, value: unknown): Pins =>
    isUnset(draft[field]) ? [[[field], value]] : [];

  yield* each("networks", (draft, network) =>
    isTunnelType(network["provider:network_type"])
      ? unlessSet(draft, "provider:segmentation_id", network["provider:segmentation_id"])
      : [],
  );
  yield* each("subnets", () => []);
  yield* each("ports", (draft, port) => [
    ...unlessSet(draft, "mac_address", port.mac_address),
    ...addressPins(["fixed_ips"], draft.fixed_ips, port.fixed_ips),
  ]);
  yield* each("routers", (draft, { external_gateway_info: info, host, ha }) => {
    const written = draft.external_gateway_info?.external_fixed_ips;
    return [
      ...(info
        ? addressPins(
            ["external_gateway_info", "external_fixed_ips"],
            written?.length ? written : undefined,
            info.external_fixed_ips,
          )
        : []),
      // An HA router has no one host, and naming one would move it.
      ...(host && !ha && cloud.hosts.length > 0 ? unlessSet(draft, "host", host) : []),
    ];
  });
  yield* each("floatingips", (draft, fip) => unlessSet(draft, "floating_ip_address", fip.floating_ip_address));
}

export function pinValues(documents: readonly Document[], cloud: Cloud, warn: (message: string) => void): void {
  for (const [document, resource, pins] of missingValues(documents, cloud)) {
    for (const [path, value] of pins) {
      // An entry behind a YAML alias cannot be pinned, since one value cannot serve all who share it.
      if (isMap(document.getIn([...resource, ...path.slice(0, -1)], true)))
        document.setIn([...resource, ...path], document.createNode(value, { flow: true }));
      else warn(`${[...resource, ...path].join(".")} lies behind an alias, and was not pinned`);
    }
  }
}

/** A port that nobody declared has no entry to write into. One whose address would move is given an entry. */
export function pinServicePorts(document: Document, inUse: Cloud, derived: Cloud): void {
  const addressesOf = ({ fixed_ips }: Port): string[] => fixed_ips.map(({ ip_address }) => ip_address);
  const fresh = new Map(derived.ports.map((port) => [port.id, addressesOf(port).join()]));
  for (const port of inUse.ports) {
    if (!port.derived || port.source !== "file" || fresh.get(port.id) === addressesOf(port).join()) continue;
    const network = inUse.networks.find(({ id }) => id === port.network_id) as Resource;
    const entry = {
      id: port.id,
      network_id: nameOf(network),
      device_owner: port.device_owner,
      ...(port.device_owner !== DeviceOwner.DHCP && { device_id: port.device_id }),
      ...(inUse.hosts.length > 0 && { "binding:host_id": port["binding:host_id"] }),
      mac_address: port.mac_address,
      fixed_ips: addressesOf(port).map((ip_address) => ({ ip_address })),
    };
    if (!document.get("ports")) document.set("ports", document.createNode([]));
    document.addIn(["ports"], document.createNode(entry));
  }
}
