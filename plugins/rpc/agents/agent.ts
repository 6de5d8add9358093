import type { Arguments, Endpoint } from "../messaging/transport.ts";
import type { Draft } from "./cloud/draft.ts";
import type { Row } from "./cloud/rows.ts";
import type { Applied } from "./pass-result.ts";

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
  /** Runs for every snapshot, so whatever grows with the node must be a `forEach` that reads only what is watched. */
  describe?(draft: Draft): Iterable<Row>;
  /** Runs once the cloud is assembled. Returns the warnings that depend on the time. */
  assembled?(draft: Draft): readonly string[];
  /** Reports to the server after a pass. It may run more than once for one. */
  applied(pass: Applied): void;
  /** Starts timers and sockets. A one-shot run does not call it. */
  start?(): void;
  stop?(): void;
}
