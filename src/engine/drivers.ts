import { planDaemons } from "../daemons/driver.ts";
import { planLeases } from "../daemons/leases.ts";
import { planConnections } from "../ip-lib/connections-driver.ts";
import { planKernel } from "../ip-lib/driver.ts";
import { planHandovers } from "../ip-lib/handover-driver.ts";
import { planModules } from "../ip-lib/modules.ts";
import { planNeutronTc } from "../ip-lib/neutron-tc-driver.ts";
import { planIptables } from "../iptables-manager/driver.ts";
import { planIpsets } from "../iptables-manager/ipsets-driver.ts";
import { hasRuleSets, keepOwnRuleSets } from "../iptables-manager/records.ts";
import { planSwitchCalls } from "../ovs-lib/calls-driver.ts";
import { planFlows } from "../ovs-lib/flows-driver.ts";
import { planFrames } from "../ovs-lib/frames-driver.ts";
import { planMeters } from "../ovs-lib/meters-driver.ts";
import { planNeutronQos } from "../ovs-lib/neutron-qos-driver.ts";
import { disownQueues, planQueues } from "../ovs-lib/queues-driver.ts";
import { planSwitch } from "../ovs-lib/switch-driver.ts";
import { planProbes } from "../probes/driver.ts";
import { unique } from "../util/collections.ts";
import { planVifs } from "../vif-lib/driver.ts";
import { planGuestPatches } from "../vif-lib/patches-driver.ts";
import { planCounters } from "./counters-driver.ts";
import { disownDaemons, disownFlows, disownRows } from "./disown.ts";
import type { Kind } from "./objects.ts";
import type { Driver } from "./plan.ts";

const prober: Driver = { round: 1, plan: planProbes };
const kernel: Driver = { round: 1, plan: planKernel };
const ovsdb: Driver = { round: 2, plan: planSwitch, disown: disownRows };

/** The driver of each kind of host object. Within a phase, steps start in this order. */
export const DRIVER_OF: Readonly<Record<Kind, Driver>> = {
  claims: prober,
  probe: prober,
  namespace: kernel,
  "virtual-router": kernel,
  link: kernel,
  address: kernel,
  route: kernel,
  rule: kernel,
  neighbour: kernel,
  sysctl: kernel,
  module: { round: 1, plan: planModules },
  vif: { round: 1, plan: planVifs },
  "guest-patch": { round: 0, plan: planGuestPatches },
  bridge: ovsdb,
  "switch-port": ovsdb,
  handover: { round: 2, plan: planHandovers },
  flows: { round: 3, plan: planFlows, disown: disownFlows },
  meter: { round: 3, plan: planMeters },
  queue: { round: 3, plan: planQueues, disown: disownQueues },
  "neutron-qos": { round: 3, plan: planNeutronQos },
  "neutron-tc": { round: 3, plan: planNeutronTc },
  frame: { round: 3, plan: planFrames },
  "switch-call": { round: 3, plan: planSwitchCalls },
  ipset: { round: 3, plan: planIpsets },
  chain: { round: 3, plan: planIptables, isInUse: hasRuleSets, keepAfterDisowning: keepOwnRuleSets },
  daemon: { round: 3, plan: planDaemons, disown: disownDaemons },
  leases: { round: 3, plan: planLeases },
  connections: { round: 3, plan: planConnections },
  counter: { round: 3, plan: planCounters },
};

export const allDrivers = (): Driver[] => unique(Object.values(DRIVER_OF));

/** The drivers of each round, earliest first. */
export const driverRounds = (): Driver[][] => Object.values(Object.groupBy(allDrivers(), ({ round }) => round));
