// The pure rules of port forwarding, for the file, the API and RPC alike.
import {
  type CloudReader,
  conflictFault,
  type Fault,
  type FloatingIp,
  fault,
  isGuestPort,
  labelOf,
  limitFaults,
  natTargetOf,
  type Port,
  type Router,
  routersBetween,
} from "nucleon/internal";
import { describeRange, rangeLength, rangesOverlap, singlePort } from "./ranges.ts";
import { type PortForwarding, SIDES, type WrittenForwarding } from "./resources.ts";

/** Of one floating IP, and to one port. A range counts once. */
export const MOST_FORWARDINGS = 1000;

const TARGET_FIELDS = { port: "internal_port_id", address: "internal_ip_address" };

const refusal = (field: string, message: string, hint: string): Fault => fault([field], message, hint, "BadRequest");

/** Turns single ports into ranges, and finds the address. A port that contradicts its range stays, for the check. */
export function completeForwarding(written: WrittenForwarding, cloud: CloudReader): PortForwarding {
  const forwarding = { ...written };
  for (const side of SIDES) {
    const single = written[`${side}_port`];
    if (single) forwarding[`${side}_port_range`] ??= `${single}:${single}`;
    if (!single || forwarding[`${side}_port_range`] === `${single}:${single}`) delete forwarding[`${side}_port`];
  }
  const port = written.internal_ip_address ? undefined : cloud.lookup("ports", written.internal_port_id);
  const target = port && natTargetOf(port, undefined, TARGET_FIELDS);
  return target && "ip_address" in target ? { ...forwarding, internal_ip_address: target.ip_address } : forwarding;
}

function rangeFaults(forwarding: WrittenForwarding): Fault[] {
  const faults = SIDES.flatMap((side) => {
    const [single, range] = [`${side}_port`, `${side}_port_range`] as const;
    if (!forwarding[range]) return refusal(single, "is required", "Give one port, or a range.");
    const port = forwarding[single];
    return port && port !== singlePort(forwarding[range])
      ? refusal(single, `contradicts ${range}`, "Give one of the two.")
      : [];
  });
  if (faults.length > 0) return faults;
  const [outer, inner] = [rangeLength(forwarding.external_port_range), rangeLength(forwarding.internal_port_range)];
  if (inner === 1 || inner === outer) return [];
  const hint = "Make the two ranges equally long, or lead to one port.";
  return [refusal("internal_port_range", `has ${inner} ports, and the external range has ${outer}`, hint)];
}

/** Against the forwardings that share `owner`. */
function* overlapFaults(
  forwarding: PortForwarding,
  cloud: CloudReader,
  owner: "floatingip_id" | "internal_port_id",
  range: "external_port_range" | "internal_port_range",
): Iterable<Fault> {
  const siblings = cloud.where("port_forwardings", owner, forwarding[owner]).filter(({ id }) => id !== forwarding.id);
  if (siblings.length >= MOST_FORWARDINGS) {
    const message = `has more forwardings than the limit of ${MOST_FORWARDINGS}`;
    return yield* limitFaults([owner], siblings.length + 1, MOST_FORWARDINGS, message, "Merge them into ranges.");
  }
  const clash = siblings.find(
    (other) =>
      other.protocol === forwarding.protocol &&
      (owner === "floatingip_id" || other.internal_ip_address === forwarding.internal_ip_address) &&
      other[range] &&
      rangesOverlap(other[range], forwarding[range]),
  );
  if (clash)
    yield refusal(
      range,
      `${forwarding.protocol} port ${describeRange(forwarding[range])} overlaps ${describeRange(clash[range])} of ${labelOf("port_forwardings", clash)}`,
      owner === "floatingip_id" ? "A port of a floating IP leads to one place." : "A guest's port has one forwarding.",
    );
}

/** The routers that could carry a forwarding, the best first. */
function routersFor(forwarding: PortForwarding, { floating_network_id }: FloatingIp, cloud: CloudReader): Router[] {
  const port = cloud.lookup("ports", forwarding.internal_port_id);
  const target = port?.fixed_ips.find(({ ip_address }) => ip_address === forwarding.internal_ip_address);
  return port && target ? routersBetween(cloud, port, target, floating_network_id) : [];
}

/** A floating IP with forwardings lives on a router that reaches all their targets: the one it names, or else the best. */
export function withForwardingRouter(
  fip: FloatingIp,
  cloud: CloudReader,
  written?: { router_id?: unknown },
): FloatingIp {
  if (fip.port_id || fip.router_id) return fip;
  const forwardings = cloud.where("port_forwardings", "floatingip_id", fip.id).slice(0, MOST_FORWARDINGS);
  const [first = [], ...others] = forwardings.map((one) => routersFor(one, fip, cloud));
  const fit = first.filter(({ id }) => others.every((routers) => routers.some((other) => other.id === id)));
  const named = fit.find(({ id, name }) => written?.router_id === id || written?.router_id === name);
  // If none reaches all, the check names the targets that the first one misses.
  const router = named ?? fit[0] ?? first[0];
  return router ? { ...fip, router_id: router.id } : fip;
}

function* pathFaults(forwarding: PortForwarding, fip: FloatingIp, port: Port, cloud: CloudReader): Iterable<Fault> {
  const label = labelOf("ports", port);
  if (!isGuestPort(port))
    return yield refusal("internal_port_id", `${label} is a ${port.device_owner} port`, "Name a guest's port.");
  const target = natTargetOf(port, forwarding.internal_ip_address, TARGET_FIELDS);
  if ("code" in target) return yield target;
  const routers = routersBetween(cloud, port, target, fip.floating_network_id);
  if (routers.some(({ id }) => id === (fip.router_id ?? id))) return;
  if (routers.length > 0)
    yield refusal(
      "internal_port_id",
      `${label} is behind another router than ${labelOf("floatingips", fip)}`,
      "A floating IP stays on one router while it has forwardings. Use another floating IP, or remove those first.",
    );
  else
    yield refusal(
      "internal_port_id",
      `no router joins the subnet of ${label} to the network of ${labelOf("floatingips", fip)}`,
      "A router needs an interface on that subnet and its gateway on that network.",
    );
}

/** Under a server, a node may not know the guest's port. What needs it is then the server's to check. */
export function* forwardingFaults(forwarding: PortForwarding, cloud: CloudReader): Iterable<Fault> {
  const malformed = rangeFaults(forwarding);
  if (malformed.length > 0) return yield* malformed;
  const fip = cloud.lookup("floatingips", forwarding.floatingip_id);
  if (fip?.port_id)
    return yield conflictFault(
      [],
      `${labelOf("floatingips", fip)} stands for a port as a whole, so it cannot forward some of its ports`,
      "Take the port off the floating IP, or use another.",
      "FloatingIPPortAlreadyAssociated",
    );
  yield* overlapFaults(forwarding, cloud, "floatingip_id", "external_port_range");
  yield* overlapFaults(forwarding, cloud, "internal_port_id", "internal_port_range");
  const port = cloud.lookup("ports", forwarding.internal_port_id);
  if (fip && port) yield* pathFaults(forwarding, fip, port, cloud);
}

/** The same rule, as a change of the floating IP meets it. */
export function* floatingIpFaults(fip: FloatingIp, cloud: CloudReader): Iterable<Fault> {
  if (fip.port_id && cloud.where("port_forwardings", "floatingip_id", fip.id).length > 0)
    yield conflictFault(
      ["port_id"],
      "cannot be set on a floating IP that has port forwardings",
      "Remove those first, or use another floating IP.",
      "FipInUseByPortForwarding",
    );
}
