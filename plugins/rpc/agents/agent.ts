import type { Arguments, Endpoint } from "../messaging/transport.ts";
import type { CloudBuilder } from "./cloud-builder.ts";
import type { OnApplied } from "./pass-result.ts";

/** What `openstack network agent show` prints. */
export interface AgentState {
  agent_type: string;
  binary: string;
  topic: string;
  configurations: Arguments;
  availability_zone?: string;
  resource_versions?: Record<string, string>;
}

/** One of Neutron's agents. It keeps what the server says; the engine does the rest. */
export interface Agent {
  readonly endpoints: readonly Endpoint[];
  state(): AgentState;
  /** Fetches everything. When it fails, what was known stays. */
  sync(): Promise<void>;
  describe(cloud: CloudBuilder): OnApplied | undefined;
  /** Only a daemon calls it. */
  start?(): void;
  stop?(): void;
}
