// What `pin` adds to a cloud file's data: each value that was derived, as the running cloud has it.
import {
  type Cloud,
  CloudIndex,
  type Collection,
  cloudFileOf,
  type DraftOf,
  type Host,
  isAgentPort,
  isRecord,
  isTunnelType,
  matchHost,
  offsetsOf,
  type Path,
  type Port,
  Problems,
  type Resource,
  type ResourceOf,
  type Router,
  rankStably,
  SERVICE_OWNERS,
  type Service,
  type Subnet,
  unique,
  withoutDepartedHosts,
} from "nucleon/internal";

type Pins = [path: Path, value: unknown][];

/** A router's host, and those that follow it when it leaves. */
const MOST_PINNED_HOSTS = 3;

const isUnset = (value: unknown): boolean => value === undefined || value === null || value === "";

const unlessSet = <T extends object>(draft: T, field: keyof T & string, value: unknown): Pins =>
  isUnset(draft[field]) && value !== undefined ? [[[field], value]] : [];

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

/**
 * The addresses of the ports that nobody declared, and of those that leave with their host. SNAT goes by its router's
 * id, which a rename leaves alone.
 */
function servicePins(cloud: CloudIndex, { pinned_ips: written }: DraftOf<"subnets">, subnet: Subnet): Pins {
  const ports = cloud
    .portsOn(subnet.network_id)
    .filter((port) => port.derived || (isAgentPort(port) && cloud.lookup("hosts", port["binding:host_id"])));
  return (Object.keys(SERVICE_OWNERS) as Service[]).flatMap((service) => {
    const pinned = Object.keys(written?.[service] ?? {}).map((name) => ({ name }));
    return ports
      .filter(({ device_owner, source }) => device_owner === SERVICE_OWNERS[service] && source === "file")
      .flatMap((port): Pins => {
        const holder = service === "snat" ? port.device_id : port["binding:host_id"];
        const names = service === "snat" ? [holder, cloud.get("routers", holder).name] : [holder];
        const ip = port.fixed_ips.find(({ subnet_id }) => subnet_id === subnet.id)?.ip_address;
        return ip && !names.some((name) => matchHost(pinned, name)) ? [[["pinned_ips", service, holder], ip]] : [];
      });
  });
}

/** Nothing is taken out of a list: one that no longer starts with the router's hosts is given them at its front. */
function hostListPins(field: string, written: readonly string[] = [], now: readonly string[], next: string[]): Pins {
  if (now.every((host, index) => written[index] === host)) return [];
  return [[[field], written.length > 0 ? [...now, ...written] : unique([...now, ...next])]];
}

function routerPins({ hosts }: Cloud, draft: DraftOf<"routers">, router: Router): Pins {
  const { external_gateway_info: info, host, ha_hosts = [] } = router;
  const written = draft.external_gateway_info?.external_fixed_ips;
  const path = ["external_gateway_info", "external_fixed_ips"];
  const addresses = info ? addressPins(path, written?.length ? written : undefined, info.external_fixed_ips) : [];
  const gateways = hosts.filter(({ roles }) => roles.includes("l3")).map(({ name }) => name);
  const heirs = router.ha ? [] : rankStably(gateways, router.id).slice(0, MOST_PINNED_HOSTS);
  return [
    ...addresses,
    ...(host ? hostListPins("pinned_hosts", draft.pinned_hosts, [host], heirs) : []),
    ...hostListPins("pinned_ha_hosts", draft.pinned_ha_hosts, ha_hosts, []),
  ];
}

/** What single commands made has no entry to pin, so the hosts keep their offsets in its pools. */
function offsetPins({ hosts, ports, subnets }: Cloud): (draft: DraftOf<"hosts">, host: Host) => Pins {
  const isNeeded = {
    dhcp: subnets.some(({ source, enable_dhcp }) => source === "command" && enable_dhcp),
    fg: ports.some(({ source, device_owner }) => source === "command" && device_owner === SERVICE_OWNERS.fg),
  };
  const offsets = (["dhcp", "fg"] as const).flatMap((service) =>
    isNeeded[service] ? { field: `${service}_offset` as const, of: offsetsOf(hosts, service) } : [],
  );
  return (draft, { name }) => offsets.flatMap(({ field, of }) => unlessSet(draft, field, of.get(name)));
}

function setIn(data: unknown, [key, ...rest]: Path, value: unknown): unknown {
  if (key === undefined) return value;
  const parent = (isRecord(data) || Array.isArray(data) ? data : {}) as Record<string | number, unknown>;
  parent[key] = setIn(parent[key], rest, value);
  return parent;
}

/** The documents' data, with the value that the resolved cloud has in each place that lacks one. */
export function withPins(documents: readonly unknown[], cloud: Cloud): unknown[] {
  // Through JSON, so that what an alias shared can differ from place to place.
  const pinned = JSON.parse(JSON.stringify(documents)) as unknown[];
  const inputs = documents.map((data, index) => ({
    data: data ?? {},
    at: (path: Path) => JSON.stringify([index, ...path]),
  }));
  const { drafts } = withoutDepartedHosts(cloudFileOf(inputs, new Problems()).drafts, cloud.hosts);
  function pin<C extends Collection>(collection: C, pinsOf: (draft: DraftOf<C>, one: ResourceOf[C]) => Pins): void {
    // A file's resources are resolved in its order, and before any others.
    for (const [position, { draft, at }] of drafts[collection].entries()) {
      const resource = cloud[collection][position] as ResourceOf[C];
      const id: Pins = collection !== "hosts" && isUnset(draft.id) ? [[["id"], (resource as Resource).id]] : [];
      for (const [path, value] of [...id, ...pinsOf(draft as DraftOf<C>, resource)])
        setIn(pinned, [...(JSON.parse(at([])) as Path), ...path], value);
    }
  }

  const index = new CloudIndex(cloud);
  pin("hosts", offsetPins(cloud));
  pin("networks", (draft, network) =>
    isTunnelType(network["provider:network_type"])
      ? unlessSet(draft, "provider:segmentation_id", network["provider:segmentation_id"])
      : [],
  );
  pin("subnets", (draft, subnet) => servicePins(index, draft, subnet));
  pin("ports", (draft, port) => [
    ...unlessSet(draft, "mac_address", port.mac_address),
    ...(port.ip_allocation ? [] : addressPins(["fixed_ips"], draft.fixed_ips, port.fixed_ips)),
  ]);
  pin("routers", (draft, router) => routerPins(cloud, draft, router));
  pin("floatingips", (draft, fip) => unlessSet(draft, "floating_ip_address", fip.floating_ip_address));
  return pinned;
}
