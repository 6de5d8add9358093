import { Doctor } from "./commands/doctor.ts";
import { Flows } from "./commands/flows.ts";
import { Topology } from "./commands/topology.ts";
import { Trace } from "./commands/trace.ts";

export const commands = { trace: Trace, flows: Flows, topology: Topology, doctor: Doctor };
