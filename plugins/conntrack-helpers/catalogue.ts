// The helpers that Linux has. It knows each by its name, protocol and IP version, and refuses a rule for any other.
import type { Family } from "nucleon/internal";
import type { ConntrackHelper } from "./resources.ts";

export interface KernelHelper extends Pick<ConntrackHelper, "helper" | "protocol"> {
  /** The kernel's name for it, where that is not `helper`. */
  kernelName?: string;
  families: readonly Family[];
  module: string;
  /** The module that rewrites the addresses in its payload, behind NAT. */
  natModule?: string;
}

const [IPV4, BOTH] = [[4], [4, 6]] as const;
const modulesOf = (name: string) => ({ module: `nf_conntrack_${name}`, natModule: `nf_nat_${name}` });

export const CATALOGUE: readonly KernelHelper[] = [
  { helper: "amanda", protocol: "udp", families: BOTH, ...modulesOf("amanda") },
  { helper: "ftp", protocol: "tcp", families: BOTH, ...modulesOf("ftp") },
  { helper: "h323", protocol: "tcp", kernelName: "Q.931", families: BOTH, ...modulesOf("h323") },
  { helper: "h323", protocol: "udp", kernelName: "RAS", families: BOTH, ...modulesOf("h323") },
  { helper: "irc", protocol: "tcp", families: IPV4, ...modulesOf("irc") },
  { helper: "netbios-ns", protocol: "udp", families: IPV4, module: "nf_conntrack_netbios_ns" },
  { helper: "pptp", protocol: "tcp", families: IPV4, ...modulesOf("pptp") },
  { helper: "sane", protocol: "tcp", families: BOTH, module: "nf_conntrack_sane" },
  { helper: "sip", protocol: "tcp", families: BOTH, ...modulesOf("sip") },
  { helper: "sip", protocol: "udp", families: BOTH, ...modulesOf("sip") },
  { helper: "snmp", protocol: "udp", families: IPV4, module: "nf_conntrack_snmp" },
  { helper: "tftp", protocol: "udp", families: BOTH, ...modulesOf("tftp") },
];

/** The kernel's own name will do too, since Neutron's agent takes no other. */
export const helpersNamed = (name: string): KernelHelper[] =>
  CATALOGUE.filter(({ helper, kernelName }) => name === helper || name === kernelName);

export const kernelHelperOf = ({ helper, protocol }: ConntrackHelper): KernelHelper | undefined =>
  helpersNamed(helper).find((one) => one.protocol === protocol);
