import type { Arguments, Endpoint } from "../messaging/transport.ts";
import type { CloudBuilder } from "./cloud/builder.ts";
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

/** One of Neutron's agents. It caches the server's resources and describes them; the engine applies them. */
export interface Agent {
  readonly endpoints: readonly Endpoint[];
  state(): AgentState;
  /** A full sync. If it fails, the cache stays as it was. */
  sync(): Promise<void>;
  describe(cloud: CloudBuilder): OnApplied | undefined;
  /** Starts timers and sockets. A one-shot run does not call it. */
  start?(): void;
  stop?(): void;
}
