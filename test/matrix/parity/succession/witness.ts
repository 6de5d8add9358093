import type { Machine } from "../../../e2e/support/lab.ts";
import type { ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

/** What a part of the cloud holds a take-over, and the way back, to. */
export interface Witness {
  /** TCP connections that stay open both ways. */
  streams?: [from: Machine, ip: string, port: number][];
  /** Paths that lose no packet in the take-over. */
  pings?: [from: Machine, ip: string][];
  takenOver(): Promise<void>;
  givenBack(): Promise<void>;
}

export interface Part extends Omit<Scenario, "run" | "alone" | "releases"> {
  /** Builds it under Neutron's agents, and sees it work. */
  build(cloud: ParityCloud): Promise<Witness>;
}
