import { Doctor } from "./commands/doctor.ts";
import { Flows } from "./commands/flows.ts";
import { Topology } from "./commands/topology.ts";

export const commands = { flows: Flows, topology: Topology, doctor: Doctor };
