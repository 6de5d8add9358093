import { familyOf } from "../../addresses/ip.ts";
import type { Path } from "../drafts.ts";
import type { CloudReader } from "../kind.ts";
import { labelOf } from "../registry.ts";
import {
  DeviceOwner,
  type FixedIp,
  isRouterInterface,
  type Named,
  type Network,
  type Port,
  type Router,
  type Subnet,
} from "../resources.ts";
import { conflictFault, type Fault, fault } from "./fault.ts";
import { externalFaults } from "./networks.ts";

interface Owned {
  project_id?: string;
}

/** A router with an interface on a port's subnet, and its gateway on the floating IP's network. */
export interface Carrier<R extends Owned> {
  router: R;
  /** Its interface has the subnet's gateway address. */
  isGateway: boolean;
}

/**
 * The routers that may translate a port's floating IP, the best first. Any project can put its router on a shared
 * network, and must not get its neighbours' traffic by that. A router without a project is the operator's.
 */
export function fitCarriers<R extends Owned>(carriers: readonly Carrier<R>[], network: Owned, port: Owned): R[] {
  const isOf = (router: R, { project_id }: Owned): boolean => (router.project_id ?? project_id) === project_id;
  return carriers
    .filter(({ router, isGateway }) => isGateway || isOf(router, network) || isOf(router, port))
    .sort((a, b) => Number(b.isGateway) - Number(a.isGateway))
    .map(({ router }) => router);
}

/** The routers that may translate between an address of a port and an external network, the best first. */
export function routersBetween(cloud: CloudReader, port: Port, { subnet_id }: FixedIp, externalId: string): Router[] {
  const gateway = cloud.lookup("subnets", subnet_id)?.gateway_ip;
  const leadsOut = ({ device_owner, network_id }: Port): boolean =>
    device_owner === DeviceOwner.ROUTER_GATEWAY && network_id === externalId;
  const carriers = cloud.where("ports", "network_id", port.network_id).flatMap((other) => {
    const address = isRouterInterface(other) && other.fixed_ips.find((ip) => ip.subnet_id === subnet_id);
    const router = address && cloud.lookup("routers", other.device_id);
    return router && cloud.where("ports", "device_id", router.id).some(leadsOut)
      ? { router, isGateway: address.ip_address === gateway }
      : [];
  });
  return fitCarriers(carriers, cloud.lookup("networks", port.network_id) ?? {}, port);
}

/** The IPv4 address of a port that NAT leads to: the one that was asked for, or else its only one. */
export function natTargetOf(
  port: Named & Pick<Port, "fixed_ips">,
  asked: string | null | undefined,
  fields: { port: string; address: string },
): FixedIp | Fault {
  const [address, other] = port.fixed_ips.filter(
    ({ ip_address }) => familyOf(ip_address) === 4 && (asked ?? ip_address) === ip_address,
  );
  if (address && !other) return address;
  const label = labelOf("ports", port);
  const path: Path = [asked ? fields.address : fields.port];
  return other
    ? fault(path, `${label} has several IPv4 addresses`, `Choose one with ${fields.address}.`, "BadRequest")
    : fault(
        path,
        `${label} has no IPv4 address ${asked ?? ""}`.trim(),
        "NAT leads to one of the port's IPv4 addresses.",
        "BadRequest",
      );
}

/** Why a floating IP cannot come from this network. `address` is the one that was asked for. */
export function floatingPoolFaults(
  network: Named & Pick<Network, "router:external">,
  subnets: readonly Pick<Subnet, "ip_version">[],
  address: string | undefined,
): Fault[] {
  const path = ["floating_network_id"];
  if (address && familyOf(address) === 6)
    return [
      fault(
        ["floating_ip_address"],
        "a floating IP is IPv4",
        "IPv6 addresses are routed, not translated.",
        "BadRequest",
      ),
    ];
  if (network["router:external"] && !subnets.some(({ ip_version }) => ip_version === 4))
    return [fault(path, `${labelOf("networks", network)} has no IPv4 subnet`, "Give it one.", "BadRequest")];
  return externalFaults(path, network);
}

/** `rival` is another floating IP of the same network that stands for the address, if there is one. */
export const associationFaults = (address: string, rival: Named | undefined): Fault[] =>
  rival
    ? [
        conflictFault(
          ["port_id"],
          `${address} already has ${labelOf("floatingips", rival)}`,
          "An address has one floating IP on each external network.",
          "FloatingIPPortAlreadyAssociated",
        ),
      ]
    : [];
